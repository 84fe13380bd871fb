"""The tasks of `audit`. Each leaves its outcome in the file `result`."""

import json
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from turnloom.audit.findings import Row
from turnloom.audit.listing import list_conversations
from turnloom.audit.shards import scan_shard
from turnloom.audit.tally import Tally
from turnloom.loader.dataset import open_dataset
from turnloom.schemas import codec
from turnloom.schemas.inputs import Line
from turnloom.storage.store import Store


@dataclass(frozen=True)
class ScanShard:
    """`places` has the key, offset and bytes of the shard's samples."""

    shard: Row
    places: pa.Table
    result: str

    @property
    def weight(self) -> int:
        return self.shard["bytes"]

    def run(self, store: Store) -> None:
        listed = {row["key"]: (row["offset"], row["bytes"]) for row in self.places.to_pylist()}
        store.write(self.result, codec.encode(scan_shard(store, self.shard, listed)))


@dataclass(frozen=True)
class CheckConversations:
    samples: pa.Table
    reference: dict[str, dict[str, list[Line]]]
    result: str

    @property
    def weight(self) -> int:
        return pc.sum(self.samples["bytes"]).as_py()

    def run(self, store: Store) -> None:
        from turnloom.audit.conversation import audit_conversation

        dataset, tally = open_dataset(store.root), Tally()
        for listed in list_conversations(dataset, self.samples):
            audit_conversation(dataset, listed, self.reference.get(listed.id), tally)
        store.write(self.result, codec.encode(tally))


@dataclass(frozen=True)
class DrawTimeline:
    """`samples` are those of one conversation. The one shown is that of `speaker` at `at_ms`."""

    samples: pa.Table
    speaker: str | None
    at_ms: int | None
    result: str
    weight: int = 1

    def run(self, store: Store) -> None:
        from turnloom.audit.timeline import EXCERPT_MS, pick_sample, timeline

        dataset = open_dataset(store.root)
        (listed,) = list_conversations(dataset, self.samples)
        row = pick_sample(listed.samples, self.speaker, self.at_ms)
        store.write(self.result, json.dumps(timeline(dataset, listed, row, self.at_ms, EXCERPT_MS)).encode())
