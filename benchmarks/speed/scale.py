"""The driver's time and memory for a VoxCeleb2 of 100,000 and of 1,000,000 clips.

Listing, planning, commit records and manifests are the product's. The clips are empty files, so in place of
the workers this writes records of the usual size, with one word a clip and no media.
"""

import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import turnloom
from benchmarks.speed.measure import Row, timed
from turnloom.manifests.layout import contents_hash, record_path
from turnloom.manifests.tables import to_stream
from turnloom.pipelines import tasks
from turnloom.pipelines.runner import Runner
from turnloom.recipes.labelling import sample_key
from turnloom.schemas import codec
from turnloom.schemas.annotations import Entry, Ref, UnitResult
from turnloom.schemas.hashing import stable_hash
from turnloom.schemas.samples import Labelled, Sample, ShardRecord
from turnloom.storage.blobs import new_blob
from turnloom.storage.cache import ANNOTATIONS, commit
from turnloom.storage.store import SCRATCH, Store

_CLIPS_A_VIDEO = 8
_CLIP_BYTES = 280_000


def _annotate(task: tasks.Annotate, store: Store) -> None:
    with new_blob(store, ANNOTATIONS) as blob:
        results = []
        for pending in task.units:
            unit = pending.open()[0]
            refs = [Ref(blob.name, 10**6 + n, 2000, stable_hash(item.id)[:16]) for n, item in enumerate(unit.items)]
            entries = tuple(
                Entry(i.id, r, (i.id[:7],), "train", 300, 8000, 8000) for i, r in zip(unit.items, refs, strict=True)
            )
            saved = {f"{ref.digest}{kind:016}": ref for ref in refs for kind in range(2)}
            results.append(UnitResult(unit.id, pending.fingerprint, entries, (), saved))
    commit(store, blob.name, 0, results)


def _label(task: tasks.Label, store: Store) -> None:
    with new_blob(store, SCRATCH) as blob:
        rows = {
            "words": [
                (e.id, e.persons[0], 0, "so", "so", 0, 400, "whisper", "sphinx", 1.0, False) for e, _ in task.entries
            ],
            "turns": [(e.id, e.persons[0], "turn", 0, 400, "so", None) for e, _ in task.entries],
            "speakers": [(e.id, *e.persons * 2, split, "en", 0, 8000, None, False) for e, split in task.entries],
        }
        tables = {name: blob.add(to_stream(name, own)) for name, own in rows.items()}
    samples = tuple(
        Sample(
            sample_key("dual", e.id, e.persons[0], 0),
            "dual",
            split,
            e.id,
            *e.persons * 2,
            "",
            0,
            300,
            e.annotation,
            True,
            200_000,
            True,
        )
        for e, split in task.entries
    )
    store.write(task.result, codec.encode(Labelled(samples, (), {}, {}, tables)))


def _write_shard(task: tasks.WriteShard, store: Store) -> None:
    plan = task.plan
    store.write(plan.path, b"")
    record = ShardRecord(
        plan.path, contents_hash(plan), 0, "", "", tuple(range(0, 200_000 * len(plan.samples) + 1, 200_000))
    )
    store.write(record_path(plan.path), codec.encode_checked(replace(record, stamp=store.stamp(plan.path))))


def drive(tree: str, out: str) -> None:
    def run(runner: Runner, label: str, given: list, gpu: bool = False) -> dict:
        for task in given:
            {tasks.Annotate: _annotate, tasks.Label: _label, tasks.WriteShard: _write_shard}[type(task)](
                task, Store(out)
            )
        return {}

    with mock.patch.object(Runner, "run", run), mock.patch.object(Runner, "warm"):
        print(turnloom.build("voxceleb2", tree, out))


def _tree(root: Path, clips: int) -> None:
    """Every speaker's folder is a link to one that holds 1,000 sparse files."""
    for number in range(1000):
        clip = root / f".speaker/video{number // _CLIPS_A_VIDEO:06}/{number:05}.mp4"
        clip.parent.mkdir(parents=True, exist_ok=True)
        with clip.open("wb") as file:
            file.truncate(_CLIP_BYTES)
    (root / "dev/mp4").mkdir(parents=True)
    for person in range(clips // 1000):
        (root / f"dev/mp4/id{person:05}").symlink_to(root.resolve() / ".speaker")


def rows(data: Path, work: Path) -> list[Row]:
    found = []
    for clips in (100_000, 1_000_000):
        _tree(work / f"in{clips}", clips)
        command = sys.executable, "-m", __name__, work / f"in{clips}", work / f"out{clips}"
        first, again = timed(*command), timed(*command)
        peak = max(first.peak_mb, again.peak_mb)
        files = sum(path.is_file() for path in (work / f"out{clips}").rglob("*"))
        ours = f"{first.seconds:.0f} s; again {again.seconds:.0f} s; {files:,} files"
        found.append(Row(f"The driver, {clips:,} clips", ours, "", "", "under 2,000 MB", peak < 2000, peak))
    return found


if __name__ == "__main__":
    drive(*sys.argv[1:])
