"""Long-lived worker processes, one core each. A crash costs one task, and no port is opened."""

import heapq
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe

from turnloom.pipelines.worker import Crash, Ticket
from turnloom.schemas.errors import TurnloomError

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS"), "1"
)
# Unlike multiprocessing's spawn, this does not run the user's script again.
_COMMAND = [sys.executable, "-P", "-c", "from turnloom.pipelines.worker import serve; serve()"]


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

    def run(self, ticket: Ticket) -> Crash | TurnloomError | None:
        try:
            self._connection.send(ticket)
            return self._connection.recv()
        except (EOFError, OSError):
            status = self._process.wait()
        cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
        return Crash(f"the worker process ended with {cause}" + " (out of memory?)" * (status == -signal.SIGKILL))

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
        self._waiting: list[tuple[int, int, int]] = []
        self._change = threading.Condition()
        self._closed = False

    def warm(self, count: int, preload: Sequence[str]) -> None:
        """Starts workers early, so that their imports overlap the driver's."""
        with self._change:
            while len(self._workers) < min(count, self._size):
                self._workers.append(worker := _Worker(preload))
                self._idle.append(worker)

    def _take(self, ticket: Ticket) -> _Worker:
        place = -ticket.weight, ticket.number, threading.get_ident()
        with self._change:
            heapq.heappush(self._waiting, place)
            self._change.wait_for(
                lambda: self._closed or (self._waiting[0] == place and (self._idle or len(self._workers) < self._size))
            )
            if self._closed:
                raise TurnloomError("The run was stopped.")
            heapq.heappop(self._waiting)
            self._change.notify_all()
            if not self._idle:
                self.warm(len(self._workers) + 1, ())
            return self._idle.pop()

    def _give_back(self, worker: _Worker) -> None:
        with self._change:
            if self._closed:
                return
            if worker.alive:
                self._idle.append(worker)
            else:
                self._workers.remove(worker)
                worker.stop()
            self._change.notify_all()

    def run(self, ticket: Ticket) -> Crash | TurnloomError | None:
        worker = self._take(ticket)
        try:
            return worker.run(ticket)
        finally:
            self._give_back(worker)

    def close(self) -> None:
        with self._change:
            self._closed = True
            while self._workers:
                self._workers.pop().stop()
            self._change.notify_all()
