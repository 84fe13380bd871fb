"""Ends a worker whose decoder hangs, and tells the driver which item a worker died on.

The alarm's default action kills the process, even while native code holds the interpreter lock.
Outside a worker nothing is armed.
"""

import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_tell: Callable[[str | None], None] | None = None
_seconds = 0


def enable(tell: Callable[[str | None], None]) -> None:
    global _tell
    _tell = tell


def progress() -> None:
    """Gives the item being watched its full time again."""
    if _seconds:
        signal.alarm(_seconds)


@contextmanager
def watching(item: str) -> Iterator[None]:
    """If the block raises or the process dies, the driver blames `item`."""
    global _seconds
    if _tell is None:
        yield
        return
    _tell(item)
    _seconds = int(os.environ.get("TURNLOOM_STALL_SECONDS", 120))
    progress()
    try:
        yield
    finally:
        _seconds = 0
        signal.alarm(0)
    _tell(None)
