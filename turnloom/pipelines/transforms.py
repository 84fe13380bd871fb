"""The one Beam chain that every phase runs: tickets in, outcomes out, one leaf."""

import os
import pickle
from collections.abc import Iterator, Sequence

import apache_beam as beam

from turnloom.pipelines.pool import CLUSTER, shared_pool
from turnloom.pipelines.worker import Ticket
from turnloom.schemas.errors import TurnloomError
from turnloom.storage.store import Store


class RunTask(beam.DoFn):
    """Hands a ticket to one of this machine's worker processes, and records the outcome under OUT."""

    def __init__(self, pool: str, workers: int | None, places: dict[str, str]) -> None:
        self._pool, self._workers, self._places = pool, workers, places

    def setup(self) -> None:
        os.environ.update(self._places)

    def process(self, ticket: Ticket) -> Iterator[str]:
        try:
            self._run(ticket)
        except TurnloomError as error:
            # Beam edits what it catches, and the driver needs the error as it was.
            raise RuntimeError(str(error)) from None
        yield ticket.outcome

    def _run(self, ticket: Ticket) -> None:
        pool = shared_pool(self._pool, self._workers)
        outcome = pool.run(ticket)
        if isinstance(outcome, TurnloomError) and self._pool != CLUSTER:
            # No fault of this task's, so the others would meet it too.
            pool.stop(outcome)
        Store(ticket.root).write(ticket.outcome, pickle.dumps(outcome))
        if isinstance(outcome, TurnloomError):
            raise outcome


def add_phase(
    pipeline: beam.Pipeline, label: str, tickets: Sequence[Ticket], run_task: RunTask, accelerator: str | None
) -> None:
    step = beam.ParDo(run_task)
    if accelerator:
        step = step.with_resource_hints(accelerator=accelerator)
    _ = pipeline | "Tickets" >> beam.Create(tickets) | label >> step
