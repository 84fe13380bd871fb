"""A worker process: runs the tasks that arrive on a socket, and holds its models between them."""

import errno
import os
import pickle
import signal
import sys
import traceback
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection

from turnloom.schemas.annotations import Ref
from turnloom.schemas.errors import TurnloomError
from turnloom.storage import blobs, watchdog
from turnloom.storage.filesystems import StorageError
from turnloom.storage.store import Store

_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@dataclass(frozen=True)
class Ticket:
    """Where a pickled task lies under OUT, and where its outcome goes. This is all that Beam moves."""

    root: str
    task: Ref
    outcome: str
    weight: int


@dataclass(frozen=True)
class Crash:
    """A task ended its process, lost its connection or met a bug, while at `item` if that is known.

    Other tasks can go on.
    """

    detail: str
    item: str | None = None


Outcome = Crash | TurnloomError | None


def _end_with_parent(lifeline: int, channel: int) -> None:
    """Forks a watcher that ends this process group when the parent's end of the pipe closes.

    A thread could not do it while native code holds the interpreter lock.
    """
    if os.fork() == 0:
        os.close(channel)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def _run(ticket: Ticket) -> Outcome:
    store = Store(ticket.root)
    try:
        pickle.loads(blobs.read(store, ticket.task)).run(store)
    except StorageError as error:
        return Crash(str(error))
    except TurnloomError as error:
        return error
    except Exception as error:
        if getattr(error, "errno", None) in _DISK_FAULTS:
            return TurnloomError(
                f"Writing under {store.root} or the temporary folder failed: {error}. Run again to resume."
            )
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Crash(f"{type(error).__name__}: {error} ({os.path.basename(place.filename)}, line {place.lineno})")
    return None


def serve() -> None:
    """Arguments: the socket's and the lifeline's descriptors, then modules to import while waiting.

    Answers a ticket with (False, item) whenever the watched item changes, and then (True, outcome).
    """
    channel, lifeline = map(int, sys.argv[1:3])
    _end_with_parent(lifeline, channel)
    os.set_inheritable(channel, False)
    for module in sys.argv[3:]:
        import_module(module)
    with Connection(channel) as connection:
        watchdog.enable(lambda item: connection.send((False, item)))
        while True:
            try:
                ticket = connection.recv()
            except EOFError:
                return
            connection.send((True, _run(ticket)))
