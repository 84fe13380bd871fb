"""Runs a phase's tasks through Beam, with a progress bar. Beam is imported only when there is work."""

import logging
import os
import pickle
import threading
import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn, TimeRemainingColumn

from turnloom.pipelines.placement import Placement
from turnloom.pipelines.pool import CLUSTER, close_pool, shared_pool
from turnloom.pipelines.tasks import Task
from turnloom.pipelines.worker import Crash, Outcome, Ticket
from turnloom.schemas.errors import TurnloomError
from turnloom.storage.blobs import new_blob
from turnloom.storage.filesystems import PLACE_VARIABLES, StorageError
from turnloom.storage.store import SCRATCH, Store

_DATAFLOW_GPU = "type:nvidia-l4;count:1;install-nvidia-driver"
_CLUSTER_TASKS = 64


@contextmanager
def _without_beam_logs() -> Iterator[None]:
    """Beam also logs to the root logger, and would give it a handler for good if it had none."""
    handler, level = logging.NullHandler(), logging.root.manager.disable
    logging.root.addHandler(handler)
    logging.disable(logging.ERROR)
    try:
        yield
    except KeyboardInterrupt:  # Its threads outlive this block, and would report their workers' end.
        logging.getLogger("apache_beam").setLevel(logging.CRITICAL)
        raise
    finally:
        logging.disable(level)
        logging.root.removeHandler(handler)


@contextmanager
def _progress(label: str, store: Store, folder: str, tickets: Sequence[Ticket]) -> Iterator[None]:
    """Follows the outcomes as they appear under OUT, which works on every runner."""
    weights = {ticket.outcome: ticket.weight for ticket in tickets}
    total, done = sum(weights.values()), threading.Event()
    columns = TextColumn(f"{label:<9}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "left"
    remaining, console = TimeRemainingColumn(), Console(stderr=True)

    def follow() -> None:
        pause = 0.5
        while not done.wait(pause):
            start = time.monotonic()
            with suppress(StorageError, OSError):
                progress.update(bar, completed=sum(weights.get(name, 0) for name in store.list(folder)))
            pause = max(0.5, 50 * (time.monotonic() - start))

    with Progress(*columns, remaining, console=console, refresh_per_second=2, speed_estimate_period=3600) as progress:
        bar = progress.add_task(label, total=total)
        follower = threading.Thread(target=follow, daemon=True)
        follower.start()
        try:
            yield
        finally:
            done.set()
            follower.join()
        progress.update(bar, completed=total)


class Runner:
    """The same workers, and so the same loaded models, serve every phase of a command."""

    def __init__(self, store: Store, placement: Placement) -> None:
        self._store, self._placement = store, placement
        self._local = placement.runner == "local"
        self._pool = uuid.uuid4().hex if self._local else CLUSTER
        self.workers = placement.parallelism if self._local else _CLUSTER_TASKS
        """How many tasks to plan for at once."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        close_pool(self._pool)

    def warm(self, count: int, *modules: str) -> None:
        """Starts local workers for `count` tasks early, so that their imports overlap the driver's."""
        if self._local:
            shared_pool(self._pool, self._placement.workers).warm(count, modules)

    def _run_pipeline(self, label: str, tickets: Sequence[Ticket], gpu: bool) -> None:
        with _without_beam_logs():
            from turnloom.pipelines.platforms import PIPELINES
            from turnloom.pipelines.transforms import RunTask, add_phase

            places = {name: os.environ[name] for name in PLACE_VARIABLES if "@" not in os.environ.get(name, "@")}
            run_task = RunTask(self._pool, self._placement.workers, places)
            accelerator = _DATAFLOW_GPU if gpu and self._placement.runner == "dataflow" else None
            with PIPELINES[self._placement.runner](self._placement, len(tickets), gpu) as pipeline:
                add_phase(pipeline, label, tickets, run_task, accelerator)

    def _outcomes(self, folder: str) -> dict[int, Outcome]:
        names = list(self._store.list(folder))
        outcomes = map(pickle.loads, self._store.read_many(names))
        return {int(name.rpartition("/")[2]): outcome for name, outcome in zip(names, outcomes, strict=True)}

    def _cause(self, folder: str, error: Exception) -> TurnloomError:
        """Beam wraps a task's error beyond recognition, so it is read from where the task left it."""
        stopped = shared_pool(self._pool, self._placement.workers).error if self._local else None
        recorded = (outcome for outcome in self._outcomes(folder).values() if isinstance(outcome, TurnloomError))
        return stopped or next(recorded, None) or TurnloomError(f"The Beam job failed: {error}. Run again to resume.")

    def run(self, label: str, tasks: Iterable[Task], gpu: bool = False) -> dict[int, Crash]:
        """The crashes, by the task's place in `tasks`. `gpu` asks Dataflow for a card on this step."""
        folder = f"{SCRATCH}/{uuid.uuid4().hex}"
        with new_blob(self._store, SCRATCH) as blob:
            tickets = [
                Ticket(self._store.root, blob.add(pickle.dumps(task)), f"{folder}/{number}", task.weight)
                for number, task in enumerate(tasks)
            ]
        if not tickets:
            return {}
        with _progress(label, self._store, folder, tickets):
            try:
                self._run_pipeline(label, tickets, gpu)
            except TurnloomError:
                raise
            except Exception as error:
                raise self._cause(folder, error) from error
        outcomes = self._outcomes(folder)
        if len(outcomes) < len(tickets):
            raise TurnloomError(f"Beam finished only {len(outcomes)} of {len(tickets)} tasks. Do all workers see OUT?")
        return {number: outcome for number, outcome in sorted(outcomes.items()) if isinstance(outcome, Crash)}

    def run_all(self, label: str, tasks: Sequence[Task]) -> None:
        """For tasks that the dataset cannot do without. One that crashes gets a second try."""
        crashed = [tasks[number] for number in self.run(label, tasks)]
        for crash in self.run("Retry", crashed).values():
            raise TurnloomError(f"The step '{label}' failed: {crash.detail}")
