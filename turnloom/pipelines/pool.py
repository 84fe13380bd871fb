"""Long-lived worker processes, one core each. A crash costs one task, and no port is opened."""

import heapq
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe

from turnloom.pipelines.placement import available_cores
from turnloom.pipelines.worker import Crash, Outcome, Ticket
from turnloom.schemas.errors import TurnloomError

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS"), "1"
)
# Unlike multiprocessing's spawn, this does not run the user's script again.
_COMMAND = [sys.executable, "-P", "-c", "from turnloom.pipelines.worker import serve; serve()"]


def _cause_of_death(status: int) -> str:
    if status == -signal.SIGALRM:
        return "its decoder hung"
    cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
    return f"the worker process ended with {cause}" + " (out of memory?)" * (status == -signal.SIGKILL)


class _Worker:
    def __init__(self, preload: Sequence[str]) -> None:
        self._connection, theirs = Pipe()
        lifeline, self._lifeline = os.pipe()
        descriptors = theirs.fileno(), lifeline
        self._process = subprocess.Popen(
            [*_COMMAND, *map(str, descriptors), *preload],
            env={**os.environ, **_ONE_THREAD, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            stdin=subprocess.DEVNULL,
            pass_fds=descriptors,
            start_new_session=True,
        )
        theirs.close()
        os.close(lifeline)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, ticket: Ticket) -> Outcome:
        item = None
        try:
            self._connection.send(ticket)
            while not (message := self._connection.recv())[0]:
                item = message[1]
        except (EOFError, OSError):
            return Crash(_cause_of_death(self._process.wait()), item)
        return replace(message[1], item=item) if isinstance(message[1], Crash) else message[1]

    def stop(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._lifeline)


class Pool:
    """Many threads share `size` workers. Of those that wait, the heaviest task goes first."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._workers: list[_Worker] = []
        self._idle: list[_Worker] = []
        self._waiting: list[tuple[int, int]] = []
        self._change = threading.Condition()
        self.error: TurnloomError | None = None

    def warm(self, count: int, preload: Sequence[str]) -> None:
        """Starts workers early, so that their imports overlap the driver's."""
        with self._change:
            while len(self._workers) < min(count, self._size):
                self._workers.append(worker := _Worker(preload))
                self._idle.append(worker)

    def _take(self, ticket: Ticket) -> _Worker:
        place = -ticket.weight, threading.get_ident()
        with self._change:
            heapq.heappush(self._waiting, place)
            self._change.wait_for(
                lambda: self.error or (self._waiting[0] == place and (self._idle or len(self._workers) < self._size))
            )
            if self.error:
                raise self.error
            heapq.heappop(self._waiting)
            self._change.notify_all()
            if not self._idle:
                self.warm(len(self._workers) + 1, ())
            return self._idle.pop()

    def _give_back(self, worker: _Worker) -> None:
        with self._change:
            if self.error:
                return
            if worker.alive:
                self._idle.append(worker)
            else:
                self._workers.remove(worker)
                worker.stop()
            self._change.notify_all()

    def run(self, ticket: Ticket) -> Outcome:
        worker = self._take(ticket)
        try:
            outcome = worker.run(ticket)
        finally:
            self._give_back(worker)
        if self.error:
            raise self.error
        return outcome

    def stop(self, error: TurnloomError) -> None:
        """Ends every worker. Later tasks raise the first such error."""
        with self._change:
            self.error = self.error or error
            while self._workers:
                self._workers.pop().stop()
            self._change.notify_all()


CLUSTER = "cluster"
"""The pool that a cluster's machine keeps for all runs, since no run sees the machine's end."""
_POOLS: dict[str, Pool] = {}


def shared_pool(name: str, size: int | None) -> Pool:
    """Beam copies a DoFn by pickling it, so the copies in a process find their pool here by name."""
    return _POOLS.setdefault(name, Pool(size or available_cores()))


def close_pool(name: str) -> None:
    """A run's own pool stays listed, so that a bundle that Beam starts late cannot make a new one."""
    if pool := (_POOLS.pop if name == CLUSTER else _POOLS.get)(name, None):
        pool.stop(TurnloomError("The run was stopped."))
