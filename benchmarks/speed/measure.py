"""Times whole processes, and formats the results."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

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
    projected: bool = False

    @classmethod
    def ratio(cls, work: str, ours: str, peer: str, ratio: float, target: float, timing: Timing | None = None) -> Self:
        return cls(work, ours, peer, f"{ratio:.1f}x", f"{target}x", ratio >= target, timing and timing.peak_mb)

    def __str__(self) -> str:
        if self.projected:
            return f"| {self.work} | {self.turnloom} | {self.peer} |"
        memory = f"{self.peak_mb:,.0f}" if self.peak_mb else ""
        result = self.result if self.met else f"{self.result} (missed)"
        return f"| {' | '.join((self.work, self.turnloom, self.peer, result, self.target, memory))} |"


def projection(corpus: str, hours: int, our_rate: float, peer_rate: float) -> Row:
    """Core-hours for a whole corpus, from seconds of it a second on all of this machine's cores."""
    ours, peer = (f"{hours / rate * len(os.sched_getaffinity(0)):,.0f}" for rate in (our_rate, peer_rate))
    return Row(f"{corpus}, {hours:,} h", ours, peer, "", "", True, projected=True)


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
