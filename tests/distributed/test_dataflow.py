"""All of Dataflow that can be tested without Google's service."""

import os
import pickle
import subprocess
import sys

import pytest

import turnloom
from tests.builders import GIVEN, TINY, digests
from tests.distributed.conftest import SECRET

pytest.importorskip("google.cloud.dataflow_v1beta3")

FLAGS = ["--project=demo-project", "--region=europe-west4", "--temp_location=gs://data/temp"]
FLAGS += ["--sdk_container_image=registry.example/turnloom:1", "--dry_run=True", "--no_auth"]

# A worker: the DoFn comes out of the job graph, and gets each of its elements twice.
WORKER = """
import pickle, sys
from apache_beam.internal import pickler
payload, tickets = pickle.load(sys.stdin.buffer)
pickler.set_library("cloudpickle")
run_task = pickler.loads(payload)[0]
run_task.setup()
for ticket in tickets * 2:
    list(run_task.process(ticket))
"""


@pytest.fixture
def jobs(monkeypatch, tmp_path):
    """Each job that Beam's Dataflow runner builds, after a fresh process has run its step in the service's place."""
    from apache_beam.portability.api import beam_runner_api_pb2
    from apache_beam.runners.dataflow import DataflowRunner

    from turnloom.pipelines import transforms

    built, phases, build_job, add_phase = [], [], DataflowRunner.run_pipeline, transforms.add_phase

    def run_pipeline(runner, *arguments):
        result = build_job(runner, *arguments)
        label, tickets = phases[-1]
        step = next(t for t in runner.proto_pipeline.components.transforms.values() if t.unique_name == label)
        built.append((label, step, runner.proto_pipeline, result.job))
        # CI names an interpreter that has only the wheel installed.
        python = os.environ.get("TURNLOOM_TEST_PYTHON", sys.executable)
        work = pickle.dumps((beam_runner_api_pb2.ParDoPayload.FromString(step.spec.payload).do_fn.payload, tickets))
        subprocess.run([python, "-I", "-c", WORKER], input=work, cwd=tmp_path, check=True)
        return result

    monkeypatch.setattr(DataflowRunner, "run_pipeline", run_pipeline)
    monkeypatch.setattr(transforms, "add_phase", lambda *given: (phases.append(given[1:3]), add_phase(*given)))
    return built


def test_the_job_graphs_steps_give_the_local_bytes_with_no_shared_disk(s3, jobs, built_tones):
    options = {"settings": GIVEN | {"whisper.device": "cuda"}, "runner": "dataflow", "workers": 1, "beam_flags": FLAGS}
    turnloom.build("table", "s3://data/in/table.csv", "s3://data/dataflow", **options)

    assert digests("s3://data/dataflow") == digests(built_tones)
    assert [label for label, *_ in jobs] == ["Annotate", "Label", "Shards"]
    for label, step, graph, job in jobs:
        environments = graph.components.environments
        with_gpu = {
            name for name, each in environments.items() if "beam:resources:accelerator:v1" in each.resource_hints
        }
        users = [t.unique_name for t in graph.components.transforms.values() if t.environment_id in with_gpu]
        assert users == (["Annotate"] if label == "Annotate" else [])
        assert (job.options.get_all_options()["machine_type"] is None) == bool(users)
        assert b"registry.example/turnloom:1" in environments[step.environment_id].payload
        assert "no_use_multiple_sdk_containers" in job.options.get_all_options()["experiments"]
        assert SECRET not in job.json() + str(job.options.get_all_options())
        assert SECRET.encode() not in graph.SerializeToString()


@pytest.mark.parametrize(
    ("flags", "message"),
    [(FLAGS[:2], "--temp_location, --sdk_container_image"), (FLAGS, "must be in buckets")],
)
def test_what_cannot_work_is_refused_before_launch(flags, message, tones, tmp_path):
    with pytest.raises(turnloom.UsageError, match=message):
        turnloom.build("table", tones, tmp_path, settings=TINY, runner="dataflow", beam_flags=flags)
