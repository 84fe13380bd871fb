"""Small corpora that need no model, and ways to look at a built dataset."""

import csv
import hashlib
import io
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import soundfile
import webdataset

from turnloom.storage.sources import read_bytes, walk

TINY = {"whisper.model": "openai/whisper-tiny"}
GIVEN = TINY | {"words.timing": "given"}
WORDS = ("we", "went", "down", "to", "the", "river", "afterwards", "25", "lanterns")


def tone_calls(folder, calls=3, seconds=20):
    """A table of two-channel calls in which each word is a tone, with its exact times. Returns the table's path."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for call in range(calls):
        rng = np.random.default_rng(call)
        audio = rng.normal(0, 1e-4, (seconds * 16_000, 2))
        now, side = 500, 0
        while now < 1000 * seconds - 3500:
            for word in rng.choice(WORDS, 6):
                length = int(rng.integers(200, 400))
                tone = np.sin(np.arange(16 * length) * (0.1 + 0.02 * (2 * call + side) % 2)) * np.hanning(16 * length)
                audio[16 * now : 16 * (now + length), side] += 0.3 * tone
                speaker = f"{('Ann', 'Bob')[side]} {call}"
                rows.append((f"call.{call}", speaker, f"{call}.wav", side, now / 1000, (now + length) / 1000, word))
                now += length + 30
            now, side = now + 400, 1 - side
        soundfile.write(folder / f"{call}.wav", audio, 16_000)
    with (folder / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("conversation", "speaker", "audio", "channel", "start", "end", "text"), *rows])
    return folder / "table.csv"


def command(*arguments, settings=GIVEN):
    options = [f"--set={key}={value}" for key, value in settings.items()]
    return [sys.executable, "-m", "turnloom", *map(str, arguments), *options]


def server_program(name):
    """From `make servers`, or else on PATH."""
    return shutil.which(name, path=Path(__file__).parents[1] / ".servers/bin") or shutil.which(name)


def manifest(out, name):
    return pq.read_table(out / "manifests" / f"{name}.parquet").to_pylist()


def description(out):
    return json.loads((out / "dataset.json").read_text())


def read_samples(out, pattern="*/*.tar"):
    """Every sample as the stock `webdataset` library gives it, with its members decoded."""
    shards = sorted(map(str, (out / "shards").glob(pattern)))
    decoders = {
        "json": json.loads,
        "npz": lambda data: dict(np.load(io.BytesIO(data))),
        "flac": lambda data: soundfile.read(io.BytesIO(data))[0],
    }
    return [
        {name: decoders.get(name.split(".")[-1], lambda data: data)(value) for name, value in sample.items()}
        for sample in webdataset.WebDataset(shards, shardshuffle=False)
    ]


def digests(out):
    """The checksum of every shard and manifest, on disk or in a bucket."""
    sources = [source for folder in ("shards", "manifests") for source in walk(f"{out}/{folder}")]
    assert sources
    return {s.path[len(str(out)) :]: hashlib.sha256(read_bytes(s)).hexdigest() for s in sources}
