"""Times whole processes, and formats the results."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

TURNLOOM = (sys.executable, "-m", "turnloom")


@dataclass(frozen=True)
class Timing:
    """`peak_mb` is the resident memory of the largest process in the tree."""

    seconds: float
    peak_mb: float


@dataclass(frozen=True)
class Row:
    """One line of the table. `result` is what is compared with `target`, such as "2.4x"."""

    work: str
    turnloom: str
    peer: str
    result: str
    target: str
    met: bool
    peak_mb: float | None = None

    def __str__(self) -> str:
        memory = f"{self.peak_mb:,.0f}" if self.peak_mb else ""
        result = self.result if self.met else f"{self.result} (missed)"
        return f"| {' | '.join((self.work, self.turnloom, self.peer, result, self.target, memory))} |"


HEADER = "| Work | Turnloom | Peer | Result | Target | Peak MB a process |\n|---|---|---|---|---|---|"


def timed(*command: str | Path, cores: int | None = None) -> Timing:
    """Runs a command to its end, on the first `cores` cores if given. Raises if it fails."""
    pin = ("taskset", "-c", ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))) if cores else ()
    peak = 0
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        process = psutil.Popen([*pin, *map(str, command)], stdout=log, stderr=log)
        while True:
            with suppress(psutil.Error):
                peak = max(peak, *(p.memory_info().rss for p in (process, *process.children(recursive=True))))
            with suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                status = process.wait(0.25)
                break
        seconds = time.perf_counter() - start
        if status:
            log.seek(0)
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{log.read()[-3000:]}")
    return Timing(seconds, peak / 1e6)
