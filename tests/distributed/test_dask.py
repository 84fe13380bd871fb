import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import turnloom
from tests.builders import GIVEN, digests
from tests.distributed.servers import free_ports, process
from tests.end_to_end.kills import wait_until

pytest.importorskip("distributed")


@contextmanager
def cluster(folder, environment=None):
    """A scheduler and two workers. Gives the build's options and the workers' processes."""
    (port,) = free_ports(1)
    dask, address = (sys.executable, "-m", "dask"), f"tcp://127.0.0.1:{port}"
    private = "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"
    with ExitStack() as stack:
        stack.enter_context(process(*dask, "scheduler", *private, f"--port={port}", port=port, cwd=folder))
        worker = *dask, "worker", address, *private, "--nthreads=1", "--no-nanny"
        workers = [stack.enter_context(process(*worker, cwd=folder, env=environment)) for _ in range(2)]
        yield {"settings": GIVEN, "runner": "dask", "beam_flags": [f"--dask_client_address={address}"]}, workers


def test_killing_a_worker_loses_nothing(tones, built_tones, tmp_path):
    with cluster(tmp_path) as (options, workers), ThreadPoolExecutor() as threads:
        build = threads.submit(turnloom.build, "table", tones, tmp_path / "out", **options)
        busy = wait_until(lambda: [worker for worker in workers if worker.children()] or build.done())
        busy[0].kill()
        build.result()
    assert digests(tmp_path / "out") == digests(built_tones)


def test_workers_are_told_where_the_bucket_is(s3, built_tones, tmp_path):
    # A worker that was not told would find nothing at this port, rather than go to AWS.
    environment = os.environ | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_ports(1)[0]}"}
    with cluster(tmp_path, environment) as (options, _):
        turnloom.build("table", "s3://data/in/table.csv", "s3://data/dask", **options)
    assert digests("s3://data/dask") == digests(built_tones)


def test_without_an_address_a_cluster_is_started(built_tones, tones_out):
    turnloom.pack(tones_out, runner="dask", workers=1)
    assert digests(tones_out) == digests(built_tones)
