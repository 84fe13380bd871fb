"""What a command did."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import ceil
from typing import Any

from turnloom.schemas.annotations import Catalogue
from turnloom.schemas.clock import FRAME_MS
from turnloom.schemas.errors import TurnloomError
from turnloom.schemas.inputs import Reject

FAILURE_LIMIT = 0.2
_MS_PER_HOUR = 3_600_000


def _size(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"


def _rows(totals: dict[str, Any]) -> Iterator[tuple[str, str]]:
    if "cached" in totals:
        yield "Items", f"{totals['items']:,} ({totals['cached']:,} cached, {totals['rejected']:,} rejected)"
        cost, workers = totals["core_hours"], totals["workers"]
        yield "Hours", f"about {totals['hours']:,.2f}"
        yield "Time", f"about {cost:,.2f} core-hours, or {ceil(cost * 60 / workers):,} min on {workers} worker(s)"
        yield "Disk", f"about {_size(totals['bytes'])} more"
        return
    yield "Conversations", f"{totals['conversations']:,} of {totals['items']:,} items"
    yield "Hours", f"{totals['hours']:,.3f} ({totals['whisper_share']:.1%} of the audio went to Whisper)"
    if "samples" in totals:
        splits = _counts({name: split["samples"] for name, split in totals["splits"].items()})
        yield "Words", f"{totals['words']:,} ({totals['doubtful_words']:,} masked as doubtful)"
        yield "Events", _counts(totals["events"])
        yield "Samples", f"{splits} ({totals['windows_dropped']:,} windows without user speech dropped)"
        yield "Shards", f"{totals['shards']:,} ({_size(totals['bytes'])})"
    yield "Rejects", _counts(totals["rejects"])


@dataclass(frozen=True)
class Summary:
    """`totals` and `notes` are those of `dataset.json`, as far as the command got."""

    out: str
    totals: dict[str, Any]
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        rows = [("Output", self.out), *_rows(self.totals), *(("Note", note) for note in self.notes)]
        return "\n".join(f"{name:<15}{value}" for name, value in rows)


class TooManyFailures(TurnloomError):
    """Over a fifth of the items failed on errors. The rest was built, and `summary` describes it."""

    def __init__(self, summary: Summary) -> None:
        totals = summary.totals
        super().__init__(
            f"{totals['failed']} of {totals['items']} items failed, which is over {FAILURE_LIMIT:.0%}. "
            f"For example: {totals['first_failure']}"
        )
        self.summary = summary


def hours(frames: int) -> float:
    return round(frames * FRAME_MS / _MS_PER_HOUR, 6)


def input_totals(catalogue: Catalogue, rejects: list[Reject]) -> dict[str, Any]:
    """`rejects` are the catalogue's and those of any later stage."""
    left_out = {reject.item for reject in rejects if reject.stage in ("split", "pack")}
    kept = [entry for entry in catalogue.entries if entry.id not in left_out]
    errors = [reject for reject in rejects if reject.kind == "error"]
    recorded_ms = sum(entry.recorded_ms for entry in catalogue.entries)
    return {
        "items": catalogue.items,
        "conversations": len(kept),
        "hours": hours(sum(entry.n_frames for entry in kept)),
        "whisper_share": round(sum(entry.whisper_ms for entry in catalogue.entries) / max(recorded_ms, 1), 4),
        "rejects": dict(sorted(Counter(reject.reason for reject in rejects).items())),
        "failed": len({reject.item for reject in errors}),
        "first_failure": errors[0].detail if errors else None,
    }


def checked(summary: Summary) -> Summary:
    if summary.totals["failed"] > FAILURE_LIMIT * summary.totals["items"]:
        raise TooManyFailures(summary)
    return summary
