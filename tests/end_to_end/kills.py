"""Kills a build's driver or a worker at random moments, and checks that finishing it gives the same bytes.

`python -m tests.end_to_end.kills 50` runs fifty trials.
"""

import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.builders import GIVEN, command, digests, tone_calls

SETTINGS = GIVEN | {"shards.count": 3}


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return result


def alive(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] * (process.status() != psutil.STATUS_ZOMBIE)
    return found


def start(table, out):
    line = command("build", "table", table, out, "--workers=2", settings=SETTINGS)
    return psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def trial(table, out, seed):
    """Counts moments by the files that have appeared, so that they spread over the phases on any machine."""
    rng = random.Random(seed)
    driver, seen, moment = start(table, out), set(), rng.randrange(1, 50)

    def reached():
        with suppress(FileNotFoundError):
            seen.update(path for path in out.rglob("*") if path.suffix != ".part")
        return len(seen) >= moment or driver.poll() is not None

    wait_until(reached)
    family = []
    with suppress(psutil.NoSuchProcess):
        family = driver.children(recursive=True)
        (driver if seed % 2 else rng.choice(driver.children() or [driver])).kill()
    driver.communicate()
    wait_until(lambda: not alive(family), 10)
    again = start(table, out)
    errors = again.communicate()[1]
    assert again.returncode == 0, errors
    return digests(out)


def undisturbed(table, out):
    start(table, out).communicate()
    return digests(out)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        table = tone_calls(Path(folder, "in"), 6)
        expected = undisturbed(table, Path(folder, "clean"))
        same = [trial(table, Path(folder, str(seed)), seed) == expected for seed in range(int(sys.argv[1]))]
    print(f"{sum(same)} of {len(same)} trials ended with the same bytes")
    sys.exit(not all(same))
