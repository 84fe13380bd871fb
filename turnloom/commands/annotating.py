"""The driver's side of `annotate`: list the corpus, run what is not cached, and catalogue the outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from turnloom.annotators.lips import LIPS_VERSION
from turnloom.annotators.words import check_words, words_version
from turnloom.corpora import READERS_VERSION, list_corpus
from turnloom.pipelines.runner import Runner
from turnloom.pipelines.tasks import Annotate, PendingUnit, batches
from turnloom.pipelines.worker import Crash
from turnloom.recipes import default_recipes
from turnloom.schemas.annotations import Catalogue
from turnloom.schemas.hashing import plain, stable_hash
from turnloom.schemas.inputs import Reject, Unit
from turnloom.schemas.settings import Settings
from turnloom.storage.cache import CacheIndex
from turnloom.storage.catalogue import save_catalogue
from turnloom.storage.store import Store

_BATCH_BYTES = 8 << 20
"""Input under one commit record: the most that an interruption costs a worker."""
_BATCHES_PER_WORKER = 32


@dataclass
class Listing:
    """The corpus as it is now. `fingerprints` covers every unit; `pending` holds those that are not cached."""

    corpus: str
    settings: Settings
    models: dict[str, Any]
    cache: CacheIndex
    fingerprints: dict[str, str] = field(default_factory=dict)
    pending: list[PendingUnit] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    items: int = 0

    @cached_property
    def _version(self) -> str:
        return stable_hash(self.corpus, self.models, self.settings.lips)

    def add(self, unit: Unit) -> None:
        self.fingerprints[unit.id] = fingerprint = stable_hash(self._version, unit)
        if not self.cache.result(unit.id, fingerprint):
            self.pending.append(PendingUnit.of(unit, fingerprint, self.cache.saved(unit.id)))


def list_work(store: Store, corpus: str, root: str, settings: Settings, limit: int | None) -> Listing:
    """Writes nothing. Raises UsageError for whatever would stop the work later."""
    listed = list_corpus(corpus, root, settings)
    check_words(settings)
    models = plain({"readers": READERS_VERSION, "words": words_version(settings), "lips": LIPS_VERSION})
    listing = Listing(corpus, settings, models, CacheIndex(store))
    for unit in listed:
        if not isinstance(unit, Unit):
            listing.rejects.append(unit)
            continue
        if len(listing.fingerprints) == limit:
            listing.notes.append(f"Only the first {limit} work unit(s) were read, because of the limit.")
            break
        listing.items += len(unit.items)
        listing.add(unit)
    return listing


def _run(listing: Listing, runner: Runner, label: str, groups: Sequence[tuple[PendingUnit, ...]]) -> dict[int, Crash]:
    tasks = (Annotate(listing.corpus, listing.settings, units) for units in groups)
    return runner.run(label, tasks, gpu=listing.settings.whisper.device == "cuda")


def _annotate_pending(listing: Listing, runner: Runner) -> Iterator[Reject]:
    """The units of a batch that crashed are tried alone. If one crashes again, it goes on without the item to blame.

    Nothing is committed for that item, so the next run tries it again.
    """
    runner.warm(len(listing.pending), "turnloom.annotators.conversation")
    total = sum(pending.weight for pending in listing.pending)
    limit = min(_BATCH_BYTES, total / (_BATCHES_PER_WORKER * runner.workers))
    groups = list(batches(listing.pending, lambda pending: pending.weight, limit))
    listing.pending = [pending for number in _run(listing, runner, "Annotate", groups) for pending in groups[number]]
    while groups := [(pending,) for pending in listing.pending]:
        listing.pending = []
        for number, crash in _run(listing, runner, "Retry", groups).items():
            unit = groups[number][0].open()[0]
            blamed = [item for item in unit.items if item.id == crash.item] or unit.items
            for item in blamed:
                files = ", ".join(dict.fromkeys(map(str, item.files.values())))
                yield Reject(item.id, "annotate", "crashed", f"{files}: {crash.detail}")
            if others := tuple(item for item in unit.items if item not in blamed):
                listing.add(Unit(unit.id, others))


def annotate_listing(store: Store, listing: Listing, recipes: tuple[str, ...], runner: Runner) -> Catalogue:
    cache = listing.cache
    cache.refresh()
    cache.remove_uncommitted()
    rejects = [*listing.rejects, *_annotate_pending(listing, runner)]
    cache.refresh()
    results = [result for unit in listing.fingerprints.items() if (result := cache.result(*unit))]
    rejects += (reject for result in results for reject in result.rejects)
    catalogue = Catalogue(
        corpus=listing.corpus,
        items=listing.items + sum(reject.kind != "part" for reject in listing.rejects),
        settings=listing.settings,
        recipes=recipes or default_recipes(listing.corpus),
        models=listing.models,
        entries=tuple(sorted((entry for result in results for entry in result.entries), key=lambda entry: entry.id)),
        rejects=tuple(sorted(rejects, key=lambda reject: (reject.item, reject.stage, reject.detail))),
        notes=tuple(listing.notes),
    )
    save_catalogue(store, catalogue)
    return catalogue
