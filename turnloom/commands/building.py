"""The commands `build`, `annotate` and `pack`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from turnloom.commands.annotating import Listing, annotate_listing, list_work, load_catalogue, save_catalogue
from turnloom.commands.configuration import flatten, resolve_settings
from turnloom.commands.packing import pack_catalogue
from turnloom.commands.summary import Summary, checked, input_totals
from turnloom.models.tokenizer import check_tokenizer
from turnloom.pipelines.runner import Runner, available_cores
from turnloom.recipes import RECIPES
from turnloom.schemas.errors import UsageError
from turnloom.schemas.settings import ANNOTATION_GROUPS, Settings
from turnloom.storage.blobs import DamagedBlob
from turnloom.storage.ownership import check_out, claim
from turnloom.storage.sources import absolute
from turnloom.storage.store import Store

Path = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of every command, named like the command line's options.

    `settings` is `--set`: a mapping such as `{"words.timing": "whisper"}`.
    """

    recipes: Sequence[str] = ()
    config: Path | None = None
    settings: Mapping[str, Any] | None = None
    preset: str | None = None
    workers: int | None = None
    runner: str = "local"
    limit: int | None = None
    dry_run: bool = False
    beam_flags: Sequence[str] = ()

    def __post_init__(self) -> None:
        for recipe in self.recipe_names:
            if recipe not in RECIPES:
                raise UsageError(f"Unknown recipe {recipe!r}. Choose from {', '.join(RECIPES)}.")
        if self.runner != "local":
            raise UsageError(f"The runner {self.runner!r} is not available. Choose local.")
        for name, value in (("workers", self.workers), ("limit", self.limit)):
            if value is not None and value < 1:
                raise UsageError(f"{name} must be 1 or more, not {value}.")

    @property
    def recipe_names(self) -> tuple[str, ...]:
        return tuple(sorted({self.recipes} if isinstance(self.recipes, str) else set(self.recipes))) or ("dual",)

    def resolve(self, base: Settings) -> Settings:
        return resolve_settings(base, self.preset, self.config, self.settings)


@contextmanager
def _running(store: Store, options: Options) -> Iterator[Runner]:
    with claim(store), Runner(store, options.workers or available_cores(), options.beam_flags) as runner:
        try:
            yield runner
        except DamagedBlob as error:
            store.remove([error.args[0]])  # The next run then finds its units missing.
            raise


def _plan(store: Store, listing: Listing) -> Summary:
    totals = {
        "items": listing.items + len(listing.rejects),
        "cached": listing.items - sum(len(pending.unit.items) for pending in listing.pending),
        "rejected": len(listing.rejects),
        "bytes_to_read": sum(pending.weight for pending in listing.pending),
    }
    return Summary(store.root, totals, [*listing.notes, "Dry run: nothing was written."])


def _start(corpus: str, input: Path, out: Path, options: Options) -> tuple[Store, Listing]:
    settings = options.resolve(Settings())
    store = Store(absolute(out))
    check_out(store)
    return store, list_work(store, corpus, absolute(input), settings, options.limit)


def annotate(corpus: str, input: Path, out: Path, **options: Any) -> Summary:
    """Finds the words, times and lips of a corpus, and caches them under `out`. See `Options`."""
    chosen = Options(**options)
    store, listing = _start(corpus, input, out, chosen)
    if chosen.dry_run:
        return _plan(store, listing)
    with _running(store, chosen) as runner:
        catalogue = annotate_listing(store, listing, runner)
    return checked(Summary(store.root, input_totals(catalogue, list(catalogue.rejects)), list(catalogue.notes)))


def build(corpus: str, input: Path, out: Path, **options: Any) -> Summary:
    """`annotate`, then `pack`. See `Options`."""
    chosen = Options(**options)
    store, listing = _start(corpus, input, out, chosen)
    if listing.pending or chosen.dry_run:
        check_tokenizer(listing.settings.tokens.tokenizer)
    if chosen.dry_run:
        return _plan(store, listing)
    with _running(store, chosen) as runner:
        catalogue = annotate_listing(store, listing, runner)
        return checked(pack_catalogue(store, catalogue, chosen.recipe_names, runner))


def pack(out: Path, **options: Any) -> Summary:
    """Makes shards and manifests from the annotations under `out`, starting from the last run's settings."""
    chosen = Options(**options)
    store = Store(absolute(out))
    catalogue = load_catalogue(store)
    settings = chosen.resolve(catalogue.settings)
    before = flatten(catalogue.settings.model_dump())
    for key, value in flatten(settings.model_dump()).items():
        if key.split(".")[0] in ANNOTATION_GROUPS and value != before[key]:
            raise UsageError(f"{key} was {before[key]!r} when {store.root} was annotated. To change it, run `build`.")
    if chosen.limit:
        raise UsageError("A limit applies to `build` and `annotate`, not to `pack`.")
    catalogue = replace(catalogue, settings=settings)
    if chosen.dry_run:
        return Summary(store.root, input_totals(catalogue, list(catalogue.rejects)), ["Dry run: nothing was written."])
    with _running(store, chosen) as runner:
        summary = pack_catalogue(store, catalogue, chosen.recipe_names, runner)
        save_catalogue(store, catalogue)
    return checked(summary)
