"""The commands `build`, `annotate` and `pack`."""

from dataclasses import replace
from typing import Any

from turnloom.commands.annotating import Listing, annotate_listing, list_work
from turnloom.commands.configuration import flatten
from turnloom.commands.options import Options, Path, running
from turnloom.commands.packing import pack_catalogue, pack_inputs
from turnloom.commands.summary import Summary, checked, input_totals
from turnloom.models.tokenizer import check_tokenizer
from turnloom.schemas.errors import UsageError
from turnloom.schemas.settings import ANNOTATION_GROUPS, SYNTH_GROUPS, Settings
from turnloom.storage.blobs import DamagedBlob
from turnloom.storage.catalogue import load_catalogue, save_catalogue
from turnloom.storage.ownership import check_out
from turnloom.storage.sources import absolute
from turnloom.storage.store import Store

_REPAIRS = 20


def _list(corpus: str, input: Path, store: Store, options: Options) -> Listing:
    settings = options.resolve(Settings())
    check_out(store)
    return list_work(store, corpus, absolute(input), settings, options.limit)


def _dry_run(store: Store, listing: Listing, options: Options) -> Summary:
    from turnloom.commands.estimate import estimate  # It imports the decoders.

    return estimate(store.root, listing, options.placement.parallelism)


def annotate(corpus: str, input: Path, out: Path, **options: Any) -> Summary:
    """Finds the words, times and lips of a corpus, and caches them under `out`. See `Options`."""
    chosen, store = Options(**options), Store(absolute(out))
    listing = _list(corpus, input, store, chosen)
    if chosen.dry_run:
        return _dry_run(store, listing, chosen)
    with running(store, chosen) as runner:
        catalogue = annotate_listing(store, listing, chosen.recipe_names, runner)
    return checked(Summary(store.root, input_totals(catalogue, list(catalogue.rejects)), list(catalogue.notes)))


def _build(corpus: str, input: Path, store: Store, options: Options) -> Summary:
    listing = _list(corpus, input, store, options)
    if listing.pending:
        check_tokenizer(listing.settings.tokens.tokenizer)
        pack_inputs(listing.settings)
    if options.dry_run:
        return _dry_run(store, listing, options)
    with running(store, options) as runner:
        catalogue = annotate_listing(store, listing, options.recipe_names, runner)
        del listing  # For a million clips, its index of the cache is a quarter of the driver's memory.
        return checked(pack_catalogue(store, catalogue, runner))


def build(corpus: str, input: Path, out: Path, **options: Any) -> Summary:
    """`annotate`, then `pack`. See `Options`."""
    removed: set[str] = set()
    while True:
        try:
            return _build(corpus, input, Store(absolute(out)), Options(**options))
        except DamagedBlob as error:  # It has been removed, so the next try makes its contents anew.
            if error.args[0] in removed or len(removed) == _REPAIRS:
                raise
            removed.add(error.args[0])


def pack(out: Path, **options: Any) -> Summary:
    """Makes shards from the annotations under `out`, starting from the last run's settings and recipes."""
    chosen = Options(**options)
    store = Store(absolute(out))
    catalogue = load_catalogue(store)
    settings = chosen.resolve(catalogue.settings)
    before = flatten(catalogue.settings.model_dump())
    command, fixed = ("synth", SYNTH_GROUPS) if catalogue.corpus == "synth" else ("build", ANNOTATION_GROUPS)
    for key, value in flatten(settings.model_dump()).items():
        if key.split(".")[0] in fixed and value != before[key]:
            raise UsageError(f"{key} was {before[key]!r} when {store.root} was made. To change it, run `{command}`.")
    if chosen.limit:
        raise UsageError("A limit applies to `build` and `annotate`, not to `pack`.")
    catalogue = replace(catalogue, settings=settings, recipes=chosen.recipe_names or catalogue.recipes)
    if chosen.dry_run:
        return Summary(store.root, input_totals(catalogue, list(catalogue.rejects)), ["Dry run: nothing was written."])
    with running(store, chosen) as runner:
        summary = pack_catalogue(store, catalogue, runner)
        save_catalogue(store, catalogue)
    return checked(summary)
