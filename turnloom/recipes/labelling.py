"""Cached annotations to samples' labels and manifest rows. No media are read."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np

from turnloom.annotators.turns import label_turns
from turnloom.manifests.tables import to_stream
from turnloom.models.tokenizer import WordTokenizer
from turnloom.recipes import RECIPES
from turnloom.recipes.dual import Labels
from turnloom.recipes.streams import doubtful_words
from turnloom.schemas import codec
from turnloom.schemas.annotations import Annotation, Ref
from turnloom.schemas.clock import BLOCK_FRAMES, STEP_FRAMES, blocks_of
from turnloom.schemas.errors import BadInput
from turnloom.schemas.hashing import stable_hash
from turnloom.schemas.inputs import Reject
from turnloom.schemas.labels import Turn
from turnloom.schemas.samples import Labelled, Sample
from turnloom.schemas.settings import Settings
from turnloom.storage import blobs
from turnloom.storage.blobs import BlobWriter
from turnloom.storage.store import Store


def sample_key(conversation: str, user: str, start_frame: int) -> str:
    """Readable, unique, free of dots and slashes, and short enough for any tar reader."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", f"{conversation[-40:]}_{user[-16:]}").strip("-_")
    return f"{name or 'sample'}_{stable_hash(conversation, user)[:16]}_{start_frame:07d}"


class Labeller:
    """Gathers the samples and rows of a batch of conversations in one blob."""

    def __init__(self, store: Store, blob: BlobWriter, tokenizer: WordTokenizer, settings: Settings) -> None:
        self._store, self._blob, self._tokenizer, self._settings = store, blob, tokenizer, settings
        self._samples: list[Sample] = []
        self._rejects: list[Reject] = []
        self._counts: Counter[str] = Counter()
        self._rows: dict[str, list[tuple[Any, ...]]] = {"words": [], "turns": []}

    def add(self, ref: Ref, recipes: Iterable[str]) -> None:
        annotation = codec.decode(Annotation, blobs.read(self._store, ref))
        turns = label_turns({track.speaker: track.words for track in annotation.tracks}, self._settings.turns)
        try:
            made = {
                name: list(resolve_name(RECIPES[name])(annotation, turns, self._tokenizer, self._settings))
                for name in recipes
            }
        except BadInput as error:
            self._rejects.append(Reject.of(annotation.id, "pack", error))
            return
        self._add_rows(annotation, turns)
        for recipe, windows in made.items():
            self._counts["windows_dropped"] += sum(labels is None for labels in windows)
            self._samples += (self._sample(recipe, annotation.id, labels) for labels in windows if labels)

    def _add_rows(self, annotation: Annotation, turns: Sequence[Turn]) -> None:
        for track in annotation.tracks:
            doubtful = doubtful_words(track).tolist()
            self._rows["words"] += (
                (annotation.id, track.speaker, index, *word, doubtful[index]) for index, word in enumerate(track.words)
            )
            self._counts.update(words=len(doubtful), doubtful_words=sum(doubtful))
        self._rows["turns"] += (
            (annotation.id, t.speaker, t.kind, t.start_ms, t.end_ms, t.text, t.partner) for t in turns
        )

    def _media_bytes(self, ref: Ref, frames: range, block_frames: int) -> int:
        return int(blobs.block_sizes(self._store, ref)[blocks_of(frames.start, len(frames), block_frames)].sum())

    def _sample(self, recipe: str, conversation: str, labels: Labels) -> Sample:
        npz = io.BytesIO()
        np.savez(npz, allow_pickle=False, **labels.arrays)
        members = {"json": json.dumps(labels.record, separators=(",", ":")).encode(), "npz": npz.getvalue()}
        self._counts.update(event["token"] for event in labels.record["events"])
        user, frames = labels.user, labels.frames
        size = sum(map(len, members.values())) + self._media_bytes(user.audio, frames, STEP_FRAMES)
        if user.lips:
            size += self._media_bytes(user.lips.blocks, frames, BLOCK_FRAMES)
        return Sample(
            key=sample_key(conversation, user.speaker, frames.start),
            recipe=recipe,
            conversation=conversation,
            user=user.speaker,
            start_frame=frames.start,
            n_frames=len(frames),
            labels={suffix: self._blob.add(data) for suffix, data in members.items()},
            audio=user.audio,
            lips=user.lips.blocks if user.lips else None,
            bytes=size,
        )

    def finish(self) -> Labelled:
        tables = {name: self._blob.add(to_stream(name, rows)) for name, rows in self._rows.items()}
        return Labelled(tuple(self._samples), tuple(self._rejects), dict(self._counts), self._tokenizer.special, tables)
