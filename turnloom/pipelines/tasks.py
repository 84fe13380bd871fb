"""The pieces of work that Beam hands out. Each reads and writes OUT itself, and may safely run twice.

The driver only describes tasks, so what running one needs is imported when it runs.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, Self, TypeVar

from turnloom.schemas import codec
from turnloom.schemas.annotations import Entry, Ref, UnitResult
from turnloom.schemas.inputs import Reject, Source, Split, Unit
from turnloom.schemas.samples import ShardPlan
from turnloom.schemas.settings import Settings
from turnloom.storage.blobs import new_blob
from turnloom.storage.cache import ANNOTATIONS, UnitCache, commit
from turnloom.storage.store import SCRATCH, Store

T = TypeVar("T")


class Task(Protocol):
    @property
    def weight(self) -> int:
        """The task's cost beside others of its kind."""

    def run(self, store: Store) -> None: ...


def batches(things: Iterable[T], weigh: Callable[[T], int], limit: float) -> Iterator[tuple[T, ...]]:
    """Consecutive things that weigh at most `limit` together, or one that weighs more."""
    batch: list[T] = []
    weight = 0
    for thing in things:
        own = weigh(thing)
        if batch and weight + own > limit:
            yield tuple(batch)
            batch, weight = [], 0
        batch.append(thing)
        weight += own
    if batch:
        yield tuple(batch)


@dataclass(frozen=True, slots=True)
class PendingUnit:
    """A unit to annotate, and what earlier runs saved for it. Pickled, a million clips take a fifth of the memory.

    `weight` is bytes of input, which is all that is known before a file is opened.
    """

    fingerprint: str
    items: int
    weight: int
    pickled: bytes

    @classmethod
    def of(cls, unit: Unit, fingerprint: str, saved: dict[str, Ref]) -> Self:
        size = sum(source.size for source in {source for item in unit.items for source in item.files.values()})
        return cls(fingerprint, len(unit.items), size + 1, pickle.dumps((unit, saved)))

    def open(self) -> tuple[Unit, dict[str, Ref]]:
        return pickle.loads(self.pickled)


@dataclass(frozen=True)
class Annotate:
    corpus: str
    settings: Settings
    units: tuple[PendingUnit, ...]

    @property
    def weight(self) -> int:
        return sum(pending.weight for pending in self.units)

    def run(self, store: Store) -> None:
        from turnloom.annotators.conversation import annotate_unit

        results = []
        with new_blob(store, ANNOTATIONS) as blob:
            for pending in self.units:
                unit, saved = pending.open()
                cache = UnitCache(store, blob, saved)
                outcomes = list(annotate_unit(self.corpus, unit, self.settings, cache))
                entries = tuple(outcome for outcome in outcomes if isinstance(outcome, Entry))
                rejects = tuple(outcome for outcome in outcomes if isinstance(outcome, Reject))
                results.append(UnitResult(unit.id, pending.fingerprint, entries, rejects, cache.saved))
            size = blob.size
        commit(store, blob.name, size, results)


@dataclass(frozen=True)
class Label:
    """Writes a `Labelled` record to `result`."""

    entries: tuple[tuple[Entry, Split], ...]
    corrections: dict[str, Source]
    recipes: tuple[str, ...]
    settings: Settings
    tokenizer_version: str
    result: str

    @property
    def weight(self) -> int:
        return sum(entry.annotation.size for entry, _ in self.entries)

    def run(self, store: Store) -> None:
        from turnloom.models.tokenizer import load_tokenizer
        from turnloom.recipes.labelling import Labeller

        tokenizer = load_tokenizer(self.settings.tokens.tokenizer, self.tokenizer_version)
        with new_blob(store, SCRATCH) as blob:
            labeller = Labeller(store, blob, tokenizer, self.settings)
            for entry, split in self.entries:
                labeller.add(entry.annotation, split, self.corrections.get(entry.id), self.recipes)
            labelled = labeller.finish()
        store.write(self.result, codec.encode(labelled))


@dataclass(frozen=True)
class WriteShard:
    plan: ShardPlan

    @property
    def weight(self) -> int:
        return sum(sample.bytes for sample in self.plan.samples)

    def run(self, store: Store) -> None:
        from turnloom.manifests.shards import write_shard

        write_shard(store, self.plan)
