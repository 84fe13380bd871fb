"""Time and memory of exports, on generated manifests. `python -m benchmarks.speed.exports WORK` runs every format."""

import json
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.speed.measure import TURNLOOM, Row, timed
from turnloom.exports import FORMATS
from turnloom.manifests import DATASET, FORMAT_VERSION
from turnloom.manifests.tables import manifest_path, to_table, write_manifest
from turnloom.media.flac import encode_blocks
from turnloom.media.waveform import Waveform
from turnloom.schemas import codec
from turnloom.schemas.annotations import AnnotatedTrack, Annotation, Catalogue, Entry
from turnloom.schemas.clock import FRAME_MS, SAMPLES_PER_MS
from turnloom.schemas.labels import Span
from turnloom.schemas.settings import Settings
from turnloom.storage.blobs import new_blob
from turnloom.storage.catalogue import save_catalogue
from turnloom.storage.store import Store

_WORDS, _TURN_WORDS, _WORD_MS, _CALL_MS = 2000, 10, 300, 600_000
"""A call is like Fisher's: ten minutes and 2,000 words."""
_VOCABULARY = pa.array(f"w{number}" for number in range(20_000))


def _calls(name: str, ids: Sequence[str]) -> Iterator[pa.Table]:
    starts = np.arange(_WORDS).reshape(-1, 2, _TURN_WORDS) * _WORD_MS
    rows = {
        "words": [
            ("", side, index, "", "", start, start + 250, "transcript", "sphinx", 0.9, index % 50 == 0)
            for number, side in enumerate("AB")
            for index, start in enumerate(starts[:, number].ravel().tolist())
        ],
        "turns": [
            ("", "AB"[number % 2], "turn", turn[0], turn[-1] + 250, "word " * _TURN_WORDS, "BA"[number % 2])
            for number, turn in enumerate(starts.reshape(-1, _TURN_WORDS).tolist())
        ],
        "speakers": [("", side, side, "train", "en", 0, _CALL_MS, None, False) for side in "AB"],
        "samples": [("key", "dual", "train", "shard", "", "A", "A", "", 0, 4096, False, 0, 0)],
    }
    table, rng = to_table(name, rows[name]), np.random.default_rng(0)
    for call in ids:
        columns = {"conversation": pa.repeat(call, len(table))}
        if name == "words":
            columns |= dict.fromkeys(("word", "spoken"), _VOCABULARY.take(rng.zipf(1.3, _WORDS) % len(_VOCABULARY)))
            columns["confidence"] = pa.array(rng.random(_WORDS).round(3))
        yield pa.table({column: columns.get(column, table[column]) for column in table.column_names}, table.schema)


def generate(out: Path, words: int) -> None:
    """The audio is silence, so that the figures are those of the labels."""
    store, ids = Store(str(out)), [f"call{number:06d}" for number in range(words // _WORDS)]
    for name in ("words", "turns", "speakers", "samples", "shards"):
        pieces = [to_table(name, [("shard", "dual", "train", 0, 0, "")])] if name == "shards" else _calls(name, ids)
        with store.create(manifest_path(name)) as file:
            write_manifest(name, pieces, file)
    with new_blob(store, "cache/annotations") as blob:
        silence = Waveform(np.zeros(_CALL_MS * SAMPLES_PER_MS, np.float32))
        audio = [blob.add_blocks(encode_blocks(silence)) for _ in "AB"]
        tracks = tuple(AnnotatedTrack(s, s, (), (), Span(0, _CALL_MS), ref) for s, ref in zip("AB", audio, strict=True))
        annotation = blob.add(codec.encode(Annotation("", "en", _CALL_MS // FRAME_MS, tracks)))
    entries = tuple(Entry(name, annotation, ("A", "B"), "train", _CALL_MS // FRAME_MS, _CALL_MS, 0) for name in ids)
    save_catalogue(store, Catalogue("table", len(ids), Settings(), ("dual",), {}, entries, (), ()))
    store.write(DATASET, json.dumps({"format_version": FORMAT_VERSION, "totals": {"conversations": len(ids)}}).encode())


def rows(data: Path, work: Path, formats: Sequence[str] = ("ctm", "csv")) -> list[Row]:
    sizes = {work / f"exports-{words}": words for words in (2_000_000, 20_000_000)}
    for out, words in sizes.items():
        if not (out / DATASET).exists():
            generate(out, words)
    found = []
    for name in formats:
        timings = []
        for out in sizes:
            timings.append(timed(*TURNLOOM, "export", out, name, work / "exported"))
            shutil.rmtree(work / "exported")
        small, large = timings
        growth = large.peak_mb / small.peak_mb
        result = f"{growth:.2f}x the memory of 2 million"
        work_done = f"`export {name}`, 20 million words"
        found.append(Row(work_done, f"{large.seconds:.0f} s", "", result, "flat", growth < 1.25, large.peak_mb))
    return found


if __name__ == "__main__":
    # Moshi's uncompressed audio would take 1.5 TB.
    chosen = sys.argv[2:] or [name for name in FORMATS if name != "moshi"]
    print(*rows(Path(), Path(sys.argv[1]).absolute(), chosen), sep="\n")
