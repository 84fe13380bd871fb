"""The command `demo`: the real job on a small corpus that needs no licence."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from turnloom.commands.building import build
from turnloom.commands.demo_corpora import CALL, CLIP, FILES
from turnloom.commands.options import Options, Path
from turnloom.commands.summary import Summary
from turnloom.loader.dataset import open_dataset
from turnloom.loader.epochs import load
from turnloom.models.tokenizer import load_tokenizer
from turnloom.schemas.clock import FRAME_MS
from turnloom.schemas.errors import UsageError
from turnloom.schemas.hashing import stable_hash
from turnloom.schemas.settings import Settings
from turnloom.storage.ownership import claim, is_finished, publishing
from turnloom.storage.sources import absolute
from turnloom.storage.store import Store


@dataclass(frozen=True)
class Demo:
    """The summary of each corpus's build, and the streams of one sample as text."""

    summaries: dict[str, Summary]
    streams: str

    def __str__(self) -> str:
        return "\n\n".join([*map(str, self.summaries.values()), self.streams])


def _speak_corpora(store: Store) -> None:
    fingerprint = stable_hash(CALL, CLIP)
    with claim(store):
        if not is_finished(store, fingerprint):
            with publishing(store, [name for names in FILES for name in names], fingerprint):
                for names, make in FILES.items():
                    for name, data in zip(names, make(), strict=True):
                        store.write(name, data)


def _streams(out: str) -> Iterator[str]:
    """The frames of one sample that hold something other than <EMP>."""
    sample = max(load(out, shuffle=False, recipe="dual", rank=0, world_size=1), key=lambda sample: sample["user"])
    description = open_dataset(out).description
    tokenizer = load_tokenizer(description["tokenizer"], description["models"]["tokenizer_sha256"])
    empty = description["special_tokens"]["<EMP>"]
    yield f"Sample {sample['key']}, with {sample['user']} as the user. Frames not shown hold <EMP>; * is masked."
    yield f"{'frame':>6}{'seconds':>9}  {'text':<16}events"
    for frame in np.flatnonzero((sample["text"] != empty) | (sample["events"] != empty)):
        text, event = (
            tokenizer.spelling(sample[name][frame]) + "*" * (not sample[f"{name}_mask"][frame])
            for name in ("text", "events")
        )
        yield f"{frame:>6}{frame * FRAME_MS / 1000:>9.2f}  {text:<16}{event}"


def demo(out: Path, **options: Any) -> Demo:
    """Speaks a call and a clip into `out`/corpora, and builds `out`/fisher and `out`/voxceleb2. See `Options`."""
    chosen = Options(**options)
    chosen.resolve(Settings())
    if chosen.dry_run:
        raise UsageError("The demo has no dry run.")
    root = absolute(out)
    _speak_corpora(Store(f"{root}/corpora"))
    summaries = {c: build(c, f"{root}/corpora/{c}", f"{root}/{c}", **options) for c in ("fisher", "voxceleb2")}
    return Demo(summaries, "\n".join(_streams(f"{root}/fisher")))
