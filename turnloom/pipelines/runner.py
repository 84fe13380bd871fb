"""Runs a phase's tasks through Beam, with a progress bar. Beam is imported only when there is work."""

import logging
import os
import pickle
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from turnloom.pipelines.pool import Pool
from turnloom.pipelines.tasks import Task
from turnloom.pipelines.worker import Crash, Ticket
from turnloom.schemas.errors import TurnloomError
from turnloom.storage.blobs import new_blob
from turnloom.storage.store import SCRATCH, Store

RUNNERS: dict[str, "Runner"] = {}
"""Beam copies a DoFn by pickling it, so the DoFn finds its runner here by name."""


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def _without_beam_logs() -> Iterator[None]:
    """Beam also logs to the root logger, and would give it a handler for good if it had none."""
    handler, level = logging.NullHandler(), logging.root.manager.disable
    logging.root.addHandler(handler)
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(level)
        logging.root.removeHandler(handler)


class Runner:
    """The same workers, and so the same loaded models, serve every phase of a command."""

    def __init__(self, store: Store, workers: int, beam_flags: Sequence[str] = ()) -> None:
        self.workers = workers
        self._store = store
        self._flags = beam_flags
        self._name = uuid.uuid4().hex
        self._pool = Pool(workers)
        self._crashes: dict[int, str] = {}
        self._error: TurnloomError | None = None
        self._advance: Callable[[int], None] = lambda weight: None

    def __enter__(self) -> Self:
        RUNNERS[self._name] = self
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()
        del RUNNERS[self._name]

    def warm(self, count: int, *modules: str) -> None:
        self._pool.warm(count, modules)

    def execute(self, ticket: Ticket) -> None:
        """Called by Beam's threads. The first error that is not one task's own stops every worker."""
        outcome = self._pool.run(ticket)
        if isinstance(outcome, TurnloomError):
            self._error = self._error or outcome
            self._pool.close()
        elif isinstance(outcome, Crash):
            self._crashes[ticket.number] = outcome.detail
        self._advance(ticket.weight)

    def run(self, label: str, tasks: Sequence[Task]) -> dict[int, str]:
        """The cause of each crash, by the task's place in `tasks`."""
        self._crashes = {}
        if not tasks:
            return {}
        with new_blob(self._store, SCRATCH) as blob:
            tickets = [
                Ticket(self._store.root, blob.add(pickle.dumps(task)), number, task.weight)
                for number, task in enumerate(tasks)
            ]
        columns = TextColumn(f"{label:<9}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "left"
        remaining = TimeRemainingColumn()
        with Progress(*columns, remaining, console=Console(stderr=True), speed_estimate_period=3600) as progress:
            bar = progress.add_task(label, total=sum(ticket.weight for ticket in tickets))
            self._advance = lambda weight: progress.advance(bar, weight)
            try:
                with _without_beam_logs():
                    from turnloom.pipelines.transforms import run_pipeline

                    run_pipeline(label, tickets, self._name, self.workers, self._flags)
            except Exception:
                if not self._error:
                    raise
            if self._error:
                raise self._error
        return self._crashes

    def run_all(self, label: str, tasks: Sequence[Task]) -> None:
        """For tasks that the dataset cannot do without. One that crashes gets a second try."""
        crashed = [tasks[number] for number in self.run(label, tasks)]
        for cause in self.run("Retry", crashed).values():
            raise TurnloomError(f"The step '{label}' failed: {cause}")
