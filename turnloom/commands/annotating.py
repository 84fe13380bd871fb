"""The driver's side of `annotate`: list the corpus, run what is not cached, and catalogue the outcomes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from turnloom.annotators.lips import LIPS_VERSION
from turnloom.annotators.words import check_words, words_version
from turnloom.corpora import READERS_VERSION, list_corpus
from turnloom.pipelines.runner import Runner
from turnloom.pipelines.tasks import Annotate, PendingUnit, batches
from turnloom.recipes import default_recipes
from turnloom.schemas import codec
from turnloom.schemas.annotations import Catalogue
from turnloom.schemas.errors import UsageError
from turnloom.schemas.hashing import plain, stable_hash
from turnloom.schemas.inputs import Reject, Unit
from turnloom.schemas.settings import Settings
from turnloom.storage.cache import CacheIndex
from turnloom.storage.store import Store

CATALOGUE = "cache/catalogue.json"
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


def list_work(store: Store, corpus: str, root: str, settings: Settings, limit: int | None) -> Listing:
    """Writes nothing. Raises UsageError for whatever would stop the work later."""
    listed = list_corpus(corpus, root, settings)
    check_words(settings)
    models = plain({"readers": READERS_VERSION, "words": words_version(settings), "lips": LIPS_VERSION})
    listing = Listing(corpus, settings, models, CacheIndex(store))
    version = stable_hash(corpus, models, settings.lips)
    for unit in listed:
        if not isinstance(unit, Unit):
            listing.rejects.append(unit)
            continue
        if len(listing.fingerprints) == limit:
            listing.notes.append(f"Only the first {limit} work unit(s) were read, because of the limit.")
            break
        listing.items += len(unit.items)
        listing.fingerprints[unit.id] = fingerprint = stable_hash(version, unit)
        if not listing.cache.result(unit.id, fingerprint):
            listing.pending.append(PendingUnit(unit, fingerprint, listing.cache.saved(unit.id)))
    return listing


def _run(listing: Listing, runner: Runner, label: str, groups: Sequence[tuple[PendingUnit, ...]]) -> dict[int, str]:
    return runner.run(label, [Annotate(listing.corpus, listing.settings, units) for units in groups])


def _annotate_pending(listing: Listing, runner: Runner) -> Iterator[Reject]:
    """The units of a batch that crashed are tried alone. Those that crash again are not committed, so the
    next run tries them too.
    """
    runner.warm(len(listing.pending), "turnloom.annotators.conversation")
    total = sum(pending.weight for pending in listing.pending)
    limit = min(_BATCH_BYTES, total / (_BATCHES_PER_WORKER * runner.workers))
    groups = list(batches(listing.pending, lambda pending: pending.weight, limit))
    alone = [(pending,) for number in sorted(_run(listing, runner, "Annotate", groups)) for pending in groups[number]]
    for number, cause in _run(listing, runner, "Retry", alone).items():
        for item in alone[number][0].unit.items:
            files = ", ".join(dict.fromkeys(map(str, item.files.values())))
            yield Reject(item.id, "annotate", "crashed", f"{files}: {cause}")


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


def save_catalogue(store: Store, catalogue: Catalogue) -> None:
    store.write(CATALOGUE, codec.encode(catalogue))


def load_catalogue(store: Store) -> Catalogue:
    try:
        return codec.decode(Catalogue, store.read(CATALOGUE))
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise UsageError(
            f"{store.root} holds no annotations. Run `turnloom annotate CORPUS INPUT OUT` or `turnloom build` first."
        ) from error
