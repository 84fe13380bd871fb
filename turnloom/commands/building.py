"""The commands `build`, `annotate` and `pack`."""

from dataclasses import replace
from typing import Any

from turnloom.commands.annotating import Listing, annotate_listing, list_work, load_catalogue, save_catalogue
from turnloom.commands.configuration import flatten
from turnloom.commands.options import Options, Path, running
from turnloom.commands.packing import pack_catalogue, pack_inputs
from turnloom.commands.summary import Summary, checked, input_totals
from turnloom.models.tokenizer import check_tokenizer
from turnloom.schemas.errors import UsageError
from turnloom.schemas.settings import ANNOTATION_GROUPS, Settings
from turnloom.storage.ownership import check_out
from turnloom.storage.sources import absolute
from turnloom.storage.store import Store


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
    with running(store, chosen) as runner:
        catalogue = annotate_listing(store, listing, chosen.recipe_names, runner)
    return checked(Summary(store.root, input_totals(catalogue, list(catalogue.rejects)), list(catalogue.notes)))


def build(corpus: str, input: Path, out: Path, **options: Any) -> Summary:
    """`annotate`, then `pack`. See `Options`."""
    chosen = Options(**options)
    store, listing = _start(corpus, input, out, chosen)
    if listing.pending or chosen.dry_run:
        check_tokenizer(listing.settings.tokens.tokenizer)
        pack_inputs(listing.settings)
    if chosen.dry_run:
        return _plan(store, listing)
    with running(store, chosen) as runner:
        catalogue = annotate_listing(store, listing, chosen.recipe_names, runner)
        return checked(pack_catalogue(store, catalogue, runner))


def pack(out: Path, **options: Any) -> Summary:
    """Makes shards from the annotations under `out`, starting from the last run's settings and recipes."""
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
    catalogue = replace(catalogue, settings=settings, recipes=chosen.recipe_names or catalogue.recipes)
    if chosen.dry_run:
        return Summary(store.root, input_totals(catalogue, list(catalogue.rejects)), ["Dry run: nothing was written."])
    with running(store, chosen) as runner:
        summary = pack_catalogue(store, catalogue, runner)
        save_catalogue(store, catalogue)
    return checked(summary)
