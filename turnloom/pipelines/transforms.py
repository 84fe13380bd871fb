"""The one Beam chain that every phase runs: tickets in, outcomes out, one leaf."""

from collections.abc import Iterator, Sequence

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner

from turnloom.pipelines.runner import RUNNERS
from turnloom.pipelines.worker import Ticket
from turnloom.schemas.errors import UsageError

_BUNDLES_PER_WORKER = 8
"""Beam deals a stage's input out once. Many bundles that share the workers keep them all busy."""


class RunTask(beam.DoFn):
    def __init__(self, runner: str) -> None:
        self._runner = runner

    def process(self, ticket: Ticket) -> Iterator[int]:
        RUNNERS[self._runner].execute(ticket)
        yield ticket.number


def local_options(flags: Sequence[str], bundles: int) -> PipelineOptions:
    """In-memory bundles open no port. The runner is named, since Beam's default would download Prism."""
    options = PipelineOptions(
        list(flags), direct_running_mode="in_memory", direct_num_workers=bundles, pipeline_type_check=False
    )
    if flags:
        try:
            options.get_all_options(display_warnings=False)
        except SystemExit as error:
            raise UsageError(f"Beam refused its flags: {' '.join(flags)}") from error
    return options


def run_pipeline(label: str, tickets: Sequence[Ticket], runner: str, workers: int, flags: Sequence[str]) -> None:
    options = local_options(flags, min(len(tickets), _BUNDLES_PER_WORKER * workers))
    with beam.Pipeline(FnApiRunner(), options) as pipeline:
        _ = pipeline | "Tickets" >> beam.Create(tickets) | label >> beam.ParDo(RunTask(runner))
