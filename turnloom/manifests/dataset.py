"""The manifests and `dataset.json`, which is written last and marks a complete build."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from itertools import pairwise
from typing import Any

import pyarrow as pa

from turnloom.manifests import DATASET
from turnloom.manifests.tables import from_stream, manifest_path, to_table, write_manifest
from turnloom.schemas.inputs import Reject
from turnloom.schemas.samples import Labelled, ShardPlan, ShardRecord
from turnloom.schemas.tables import MANIFESTS
from turnloom.storage import blobs
from turnloom.storage.store import Store

FILES = [*map(manifest_path, MANIFESTS), DATASET]


def _samples(plan: ShardPlan, record: ShardRecord) -> pa.Table:
    rows = []
    for sample, (start, end) in zip(plan.samples, pairwise(record.offsets), strict=True):
        where = sample.key, sample.recipe, plan.split, plan.path, sample.conversation, sample.user, sample.person
        rows.append((*where, sample.variant, sample.start_frame, sample.n_frames, sample.video, start, end - start))
    return to_table("samples", rows)


def write_manifests(
    store: Store, labelled: Sequence[Labelled], shards: Sequence[tuple[ShardPlan, ShardRecord]], rejects: list[Reject]
) -> None:
    def gathered(name: str) -> Iterator[pa.Table]:
        return (from_stream(blobs.read(store, batch.tables[name])) for batch in labelled)

    rows = [(p.path, p.samples[0].recipe, p.split, len(p.samples), record.bytes, record.sha256) for p, record in shards]
    pieces: dict[str, Iterable[pa.Table]] = {
        "words": gathered("words"),
        "turns": gathered("turns"),
        "speakers": gathered("speakers"),
        "samples": (_samples(*shard) for shard in shards),
        "shards": [to_table("shards", rows)],
        "rejects": [to_table("rejects", list(map(astuple, rejects)))],
    }
    for name in MANIFESTS:
        with store.create(manifest_path(name)) as file:
            write_manifest(name, pieces[name], file)


def write_description(store: Store, description: dict[str, Any]) -> None:
    store.write(DATASET, json.dumps(description, indent=2).encode() + b"\n")
