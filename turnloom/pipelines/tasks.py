"""The pieces of work that Beam hands out. Each reads and writes OUT itself, and may safely run twice.

The driver only describes tasks, so what running one needs is imported when it runs.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeVar

from turnloom.schemas import codec
from turnloom.schemas.annotations import Entry, Ref, UnitResult
from turnloom.schemas.inputs import Reject, Split, Unit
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


@dataclass(frozen=True)
class PendingUnit:
    unit: Unit
    fingerprint: str
    saved: dict[str, Ref]

    @property
    def weight(self) -> int:
        """Bytes of input, which is all that is known before a file is opened."""
        return 1 + sum(source.size for source in {s for item in self.unit.items for s in item.files.values()})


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
                cache = UnitCache(store, blob, pending.saved)
                outcomes = list(annotate_unit(self.corpus, pending.unit, self.settings, cache))
                entries = tuple(outcome for outcome in outcomes if isinstance(outcome, Entry))
                rejects = tuple(outcome for outcome in outcomes if isinstance(outcome, Reject))
                results.append(UnitResult(pending.unit.id, pending.fingerprint, entries, rejects, cache.saved))
            size = blob.size
        commit(store, blob.name, size, results)


@dataclass(frozen=True)
class Label:
    """Writes a `Labelled` record to `result`."""

    entries: tuple[tuple[Entry, Split], ...]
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
                labeller.add(entry.annotation, split, self.recipes)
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
