"""A worker process: runs the tasks that arrive on a socket, and holds its models between them."""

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


@dataclass(frozen=True)
class Ticket:
    """Where a pickled task lies under OUT. This is all that Beam moves."""

    root: str
    task: Ref
    number: int
    weight: int


@dataclass(frozen=True)
class Crash:
    """A task ended its process or met a bug. Other tasks can go on."""

    detail: str


def _end_with_parent(lifeline: int, channel: int) -> None:
    """Forks a watcher that ends this process group when the parent's end of the pipe closes.

    A thread could not do it while native code holds the interpreter lock.
    """
    if os.fork() == 0:
        os.close(channel)
        os.read(lifeline, 1)
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def _run(ticket: Ticket) -> Crash | TurnloomError | None:
    from turnloom.storage import blobs
    from turnloom.storage.store import Store

    try:
        store = Store(ticket.root)
        pickle.loads(blobs.read(store, ticket.task)).run(store)
    except TurnloomError as error:
        return error
    except OSError as error:
        return TurnloomError(f"{error}. Mend that and run the same command again: it will resume.")
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return Crash(f"{type(error).__name__}: {error} ({os.path.basename(place.filename)}, line {place.lineno})")
    return None


def serve() -> None:
    """Arguments: the socket's and the lifeline's descriptors, then modules to import while waiting."""
    channel, lifeline = map(int, sys.argv[1:3])
    _end_with_parent(lifeline, channel)
    os.set_inheritable(channel, False)
    for module in sys.argv[3:]:
        import_module(module)
    with Connection(channel) as connection:
        while True:
            try:
                ticket = connection.recv()
            except EOFError:
                return
            connection.send(_run(ticket))
