"""`audit` over everything, with its report, on two-channel calls."""

from pathlib import Path

import turnloom
from benchmarks.accuracy import planted, references
from benchmarks.speed import inputs
from benchmarks.speed.measure import TURNLOOM, Row, timed

TARGET = 300
_CALLS = 16


def _calls(data: Path, work: Path) -> Path:
    """About nine minutes each. The audit caches nothing, so they can all be the same."""
    call = planted.joined(
        [planted.take_turns(references.switchboard(data)), planted.take_turns(references.timit(data))]
    )
    table = planted.write_table(work / "in", {f"call-{number}": call for number in range(_CALLS)})
    turnloom.build("table", table, work / "calls", settings={"words.timing": "given"})
    return work / "calls"


def rows(data: Path, work: Path) -> list[Row]:
    out = _calls(data, work)
    hours, timing = inputs.totals(out)["hours"], timed(*TURNLOOM, "audit", out)
    rate, ours = 3600 * hours / timing.seconds, f"{hours:.1f} h in {timing.seconds:.0f} s"
    return [
        Row("Audit of two-channel calls", ours, "", f"{rate:,.0f} s/s", f"{TARGET} s/s", rate >= TARGET, timing.peak_mb)
    ]
