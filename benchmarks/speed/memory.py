"""Peak memory from one hour of input to ten, with the default settings."""

from pathlib import Path

from benchmarks.speed import inputs
from benchmarks.speed.measure import TURNLOOM, Row, timed
from tests import layouts


def rows(data: Path, work: Path) -> list[Row]:
    inputs.fisher_tree(data, work / "in", 108)
    hour = timed(*TURNLOOM, "build", "fisher", work / "in", work / "hour", "--limit=11")
    ten = timed(*TURNLOOM, "build", "fisher", work / "in", work / "ten")
    layouts.fisher(work / "long", 1, *inputs.joined(inputs.bank_calls(data) * 33))
    long = timed(*TURNLOOM, "build", "fisher", work / "long", work / "three")
    growth = ten.peak_mb / hour.peak_mb
    small = f"1 h: {hour.seconds:.0f} s, {hour.peak_mb:.0f} MB"
    return [
        Row(
            "Memory at 10 h of calls",
            f"{ten.seconds:.0f} s",
            small,
            f"{growth:.2f}x",
            "flat",
            growth < 1.2,
            ten.peak_mb,
        ),
        Row(
            "One recording of 3 h", f"{long.seconds:.0f} s", "", "", "under 4,000 MB", long.peak_mb < 4000, long.peak_mb
        ),
    ]
