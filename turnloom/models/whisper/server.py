"""One process holds the model for each card, and batches the windows of every worker on the machine.

The first worker that needs it starts it. It listens on a Unix socket in a folder that only this user can enter, and
ends when its last worker has gone.
"""

import contextlib
import ctypes
import dataclasses
import importlib.util
import os
import queue
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from multiprocessing.connection import Client, Connection, Listener
from pathlib import Path

import numpy as np
from filelock import FileLock

from turnloom.models.hub import model_version
from turnloom.models.whisper.checkpoint import Checkpoint
from turnloom.models.whisper.engine import Decoded, Engine, Job
from turnloom.models.whisper.features import WINDOW_STEPS
from turnloom.schemas.errors import TurnloomError
from turnloom.schemas.hashing import stable_hash

_IDLE_S = 0.5
_READY = "ready"
_ADVICE = "To do without the GPU, set whisper.device=cpu."


def count_cards() -> int:
    """The cards that PyTorch could use. Importing it to ask would cost each worker seconds and a gigabyte."""
    torch = importlib.util.find_spec("torch")
    if not (torch and torch.origin and Path(torch.origin).with_name("lib").joinpath("libtorch_cuda.so").exists()):
        return 0
    count = ctypes.c_int(0)
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        driver.cuInit(0)
        driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def next_card(n_cards: int) -> str:
    """Workers take the cards in turn."""
    tally = _private_folder() / "turn"
    with FileLock(f"{tally}.lock"):
        turn = (tally.stat().st_size + 1 if tally.exists() else 0) % n_cards
        tally.write_bytes(bytes(turn))
    return f"cuda:{turn}"


class ServedEngine:
    """A worker's end of the socket."""

    batch_size = 16
    english_steps = WINDOW_STEPS

    def __init__(self, model: str, device: str) -> None:
        key = stable_hash(model_version(model), device, os.environ.get("CUDA_VISIBLE_DEVICES"), __file__)
        self.address = str(_private_folder() / key[:16])
        with FileLock(f"{self.address}.lock"):
            try:
                self._connection = Client(self.address)
            except (FileNotFoundError, ConnectionRefusedError):
                _start(model, device, self.address)
                self._connection = Client(self.address)
            self.server_pid: int = self._connection.recv()

    def run(self, jobs: Sequence[Job]) -> list[Decoded]:
        try:
            self._connection.send([dataclasses.replace(job, features=job.features.astype(np.float16)) for job in jobs])
            return self._connection.recv()
        except (EOFError, OSError) as error:
            raise TurnloomError(f"Whisper's GPU process has stopped; its error, if any, is above. {_ADVICE}") from error


def _private_folder() -> Path:
    folder = Path(tempfile.gettempdir(), f"turnloom-{os.getuid()}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise TurnloomError(f"{folder} is open to other users. Remove it, or set TMPDIR to another folder.")
    return folder


def _start(model: str, device: str, address: str) -> None:
    command = [sys.executable, "-P", "-m", __name__, model, device, address]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True, process_group=0)
    threading.Thread(target=process.wait, daemon=True).start()
    assert process.stdout
    with process.stdout as lines:
        if not any(line.strip() == _READY for line in lines):
            raise TurnloomError(f"Whisper could not start on {device}; the error is above. {_ADVICE}")


class _Server:
    def __init__(self, engine: Engine, address: str) -> None:
        self._engine = engine
        self._lock = FileLock(f"{address}.lock")
        self._waiting: queue.Queue[tuple[Job, Future[Decoded]]] = queue.Queue()
        self._workers: set[Connection] = set()
        Path(address).unlink(missing_ok=True)
        self._listener = Listener(address)
        threading.Thread(target=self._accept, daemon=True).start()

    def serve(self) -> None:
        while True:
            try:
                batch = [self._waiting.get(timeout=_IDLE_S)]
            except queue.Empty:
                # A worker holds this lock until it has been counted, so none connects to a server that is ending.
                with self._lock:
                    if not self._workers:
                        self._listener.close()
                        return
                continue
            while len(batch) < self._engine.batch_size and not self._waiting.empty():
                batch.append(self._waiting.get())
            for (_, future), decoded in zip(batch, self._engine.run([job for job, _ in batch]), strict=True):
                future.set_result(decoded)

    def _accept(self) -> None:
        while True:
            connection = self._listener.accept()
            self._workers.add(connection)
            threading.Thread(target=self._attend, args=[connection], daemon=True).start()

    def _attend(self, connection: Connection) -> None:
        with connection, contextlib.suppress(EOFError, OSError):
            connection.send(os.getpid())
            while True:
                requests: list[tuple[Job, Future[Decoded]]] = [(job, Future()) for job in connection.recv()]
                for request in requests:
                    self._waiting.put(request)
                connection.send([future.result() for _, future in requests])
        self._workers.remove(connection)


def _main(model: str, device: str, address: str) -> None:
    from turnloom.models.whisper.torch_engine import TorchEngine

    checkpoint = Checkpoint(model)
    engine = TorchEngine(checkpoint, device)
    # A broken CUDA install fails at first use: let that be now.
    engine.run([Job(np.zeros((checkpoint.n_mels, 2), np.float32), None, 0)])
    server = _Server(engine, address)
    print(_READY, flush=True)
    server.serve()


if __name__ == "__main__":
    _main(*sys.argv[1:])
