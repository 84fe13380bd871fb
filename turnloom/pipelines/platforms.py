"""A Beam pipeline for each runner. The runner is always named, since Beam's default would download Prism."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import DebugOptions, PipelineOptions

from turnloom.pipelines.placement import Placement
from turnloom.schemas.errors import UsageError

_BUNDLES_PER_WORKER = 8
"""Beam deals a stage's input out once. Many bundles that share the workers keep them all busy."""
_DATAFLOW_MACHINE = "n2-standard-4"
"""4 GB a core, and 8-bit matrix instructions."""


def _options(placement: Placement, **fixed: Any) -> PipelineOptions:
    options = PipelineOptions(list(placement.flags), **fixed)
    if placement.flags:
        try:
            unknown = options.get_all_options(retain_unknown_options=True).keys() - options.get_all_options().keys()
        except SystemExit as error:
            raise UsageError(f"Beam refused its flags: {' '.join(placement.flags)}") from error
        if unknown:
            raise UsageError(f"Beam has no flag --{min(unknown)} for the runner {placement.runner}.")
    return options


@contextmanager
def _local(placement: Placement, tickets: int, gpu: bool) -> Iterator[beam.Pipeline]:
    """Bundles in memory open no port."""
    from apache_beam.runners.portability.fn_api_runner import FnApiRunner

    bundles = min(tickets, _BUNDLES_PER_WORKER * placement.parallelism)
    options = _options(placement, direct_running_mode="in_memory", direct_num_workers=bundles)
    with beam.Pipeline(FnApiRunner(), options) as pipeline:
        yield pipeline


@contextmanager
def _dask(placement: Placement, tickets: int, gpu: bool) -> Iterator[beam.Pipeline]:
    """Without `--dask_client_address`, a cluster in this process. Dask's default partitions would run in series."""
    from apache_beam.runners.dask.dask_runner import DaskRunner
    from distributed import LocalCluster

    with ExitStack() as stack:
        fixed: dict[str, Any] = {"partition_size": 1}
        if not placement.has_flag("dask_client_address"):
            shape = {"n_workers": 1, "threads_per_worker": placement.parallelism, "processes": False}
            cluster = LocalCluster(**shape, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0")
            fixed["address"] = stack.enter_context(cluster).scheduler_address
        pipeline = beam.Pipeline(DaskRunner(), _options(placement, **fixed))
        yield pipeline
        result = pipeline.run()
        stack.callback(result.client.close)
        result.wait_until_finish()


@contextmanager
def _dataflow(placement: Placement, tickets: int, gpu: bool) -> Iterator[beam.Pipeline]:
    """One SDK process a machine, whose threads feed one pool, so that each core holds the models once."""
    from apache_beam.runners.dataflow import DataflowRunner

    defaults = {
        "job_name": f"turnloom-{uuid.uuid4().hex[:12]}",
        "sdk_location": "container",
        "disk_size_gb": 100,
        "max_num_workers": 100,
    }
    if not (gpu or placement.has_flag("worker_machine_type")):  # A card's hint chooses its own machine.
        defaults["machine_type"] = _DATAFLOW_MACHINE
    options = _options(placement, **{name: value for name, value in defaults.items() if not placement.has_flag(name)})
    for experiment in ("use_runner_v2", "no_use_multiple_sdk_containers"):
        options.view_as(DebugOptions).add_experiment(experiment)
    try:
        pipeline = beam.Pipeline(DataflowRunner(), options)
    except ValueError as error:
        raise UsageError(f"Beam refused its flags: {error}") from error
    yield pipeline
    result = pipeline.run()
    try:
        result.wait_until_finish()
    except KeyboardInterrupt:
        result.cancel()
        raise


PIPELINES = {"local": _local, "dask": _dask, "dataflow": _dataflow}
"""Each gives a pipeline to add to, and runs it to its end when the block ends."""
