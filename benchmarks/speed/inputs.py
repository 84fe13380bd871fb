"""Long inputs, assembled from the real recordings. Every copy is its own work unit, so none hits a cache."""

import csv
import json
from collections.abc import Iterable, Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from benchmarks.accuracy.references import read_audio
from tests import layouts
from turnloom.schemas.clock import SAMPLES_PER_MS
from turnloom.schemas.inputs import Line

ROLES = ("agent", "caller")


def bank_calls(data: Path) -> list[list[layouts.Side]]:
    """Each Harper Valley call's two sides, of equal length, on the call's clock."""
    root = data / "harper-valley/data"
    calls = []
    for path in sorted(root.glob("transcript/*.json")):
        sides = []
        for role in ROLES:
            rows = [row for row in json.loads(path.read_text()) if row["speaker_role"] == role]
            late_ms = max(rows[0]["offset_ms"] - rows[0]["start_ms"], 0)
            audio = np.pad(read_audio(root / "audio" / role / f"{path.stem}.wav"), (late_ms * SAMPLES_PER_MS, 0))
            starts = [row["start_ms"] + late_ms for row in rows]
            texts = [row["human_transcript"].replace("<unk>", "(( ))") for row in rows]
            lines = [Line(t, s, s + row["duration_ms"]) for t, s, row in zip(texts, starts, rows, strict=True)]
            sides.append(layouts.Side(role, audio, lines))
        length = max(len(side.audio) for side in sides) // 160 * 160 + 160
        calls.append([layouts.Side(s.person, np.pad(s.audio, (0, length - len(s.audio))), s.lines) for s in sides])
    return calls


def joined(calls: Sequence[Sequence[layouts.Side]], first: int = 0) -> list[layouts.Side]:
    """One long call: all of them end to end, beginning with number `first`."""
    sides = []
    for channel in range(2):
        parts, lines, now = [call[channel] for call in islice(cycle(calls), first, first + len(calls))], [], 0
        for part in parts:
            lines += [Line(line.text, line.start_ms + now, line.end_ms + now) for line in part.lines]
            now += len(part.audio) // SAMPLES_PER_MS
        sides.append(layouts.Side(f"{first}{channel}", np.concatenate([part.audio for part in parts]), lines))
    return sides


def fisher_tree(data: Path, root: Path, count: int) -> float:
    """`count` calls of about 5.5 minutes. Returns their seconds."""
    calls = bank_calls(data)
    for number in range(count):
        layouts.fisher(root, number + 1, *(sides := joined(calls, number)))
    return count * len(sides[0].audio) / SAMPLES_PER_MS / 1000


def write_table(path: Path, header: str, rows: Iterable[Sequence[object]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(), *rows])
    return path


def words_of(out: Path) -> list[dict]:
    return pq.read_table(out / "manifests/words.parquet").to_pylist()


def totals(out: Path) -> dict:
    return json.loads((out / "dataset.json").read_text())["totals"]
