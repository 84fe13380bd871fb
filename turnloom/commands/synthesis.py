"""The command `synth`: write scripts, record them, and pack."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from turnloom.annotators.words import check_words, words_version
from turnloom.commands.options import Options, Path, running
from turnloom.commands.packing import pack_catalogue, pack_inputs
from turnloom.commands.scripting import Library, Outcome
from turnloom.commands.summary import Summary, checked
from turnloom.models.llm import load_llm
from turnloom.models.tokenizer import check_tokenizer
from turnloom.models.tts import load_tts
from turnloom.pipelines.runner import Runner
from turnloom.pipelines.synthesis import Record, Session
from turnloom.recipes import default_recipes
from turnloom.schemas.annotations import Catalogue, UnitResult
from turnloom.schemas.errors import UsageError
from turnloom.schemas.hashing import plain, stable_hash
from turnloom.schemas.inputs import Reject
from turnloom.schemas.settings import Settings
from turnloom.storage.cache import CacheIndex
from turnloom.storage.catalogue import save_catalogue
from turnloom.storage.ownership import check_out
from turnloom.storage.sources import absolute
from turnloom.storage.store import Store
from turnloom.synth.plans import Planner
from turnloom.synth.pools import Pools, make_pools
from turnloom.synth.recording import SPEECH_VERSION, Studio, room_noise
from turnloom.synth.rhythm import load_rhythm

_SESSIONS_PER_TASK = 8
_CORE_SECONDS = {"script": 0.6, "speech": 0.07}
"""For a second of conversation, with the embedded models."""
_BYTES_PER_SECOND = 70_000


def _studio(settings: Settings, pools: Pools) -> Studio:
    speakers = [voice.speaker for voices in pools.voices.values() for voice in voices]
    noise = room_noise(settings.timeline.noise, list(pools.voices))
    rhythm = load_rhythm(settings.timeline.fit)
    return Studio(settings, load_tts(settings.tts).version(speakers), pools.voices, rhythm, noise)


def _estimate(store: Store, settings: Settings, conversations: int, outcome: Outcome, workers: int) -> Summary:
    seconds = (conversations - len(outcome.scripts) - len(outcome.rejects)) * settings.synth.seconds
    cost = _CORE_SECONDS["speech"] + _CORE_SECONDS["script"] * (settings.llm.backend == "embedded")
    totals = {
        "items": conversations,
        "cached": len(outcome.scripts),
        "rejected": len(outcome.rejects),
        "hours": conversations * settings.synth.seconds / 3600,
        "core_hours": seconds * cost / 3600,
        "workers": workers,
        "bytes": seconds * _BYTES_PER_SECOND,
    }
    return Summary(store.root, totals, ["Dry run: nothing was written. A server's time is not counted."])


def _check_servers(studio: Studio, library: Library, outcome: Outcome) -> None:
    """So that a dead server or a wrong key is found at once, rather than after hours of the other's work."""
    settings = studio.settings
    for llm in library.by_model(list(outcome.missing.values())):
        load_llm(llm).check()
    if outcome.missing and settings.tts.backend == "openai":
        load_tts(settings.tts).say("Hello there.", studio.voices["train"][0].speaker, 1.0, 0)


def _tasks(studio: Studio, planner: Planner, sessions: Sequence[Session], workers: int) -> Iterator[Record]:
    """A server's limits are divided among as many tasks as run at once."""
    settings = studio.settings
    count = max(workers * 4, len(sessions) // _SESSIONS_PER_TASK)
    lanes = settings.tts.shared_by(workers) if settings.tts.backend == "openai" else [settings.tts] * count
    for first, tts in enumerate(lanes[: len(sessions)]):
        own = replace(studio, settings=settings.model_copy(update={"tts": tts}))
        yield Record(own, planner, tuple(sessions[first :: len(lanes)]))


def _record(store: Store, studio: Studio, planner: Planner, outcome: Outcome, runner: Runner) -> Iterator[UnitResult]:
    """A conversation whose task crashed is tried alone. If it crashes again, nothing is committed for it."""
    settings, cache = studio.settings, CacheIndex(store)
    how = settings.seed, settings.tts.attempts, settings.timeline, studio.voices, studio.rhythm, studio.noise
    version = stable_hash(SPEECH_VERSION, studio.version, words_version(settings), how)
    units = {n: (name, stable_hash(version, saved.name, saved.digest)) for n, (name, saved) in outcome.scripts.items()}

    def pending() -> list[Session]:
        cache.refresh()
        left = (
            (n, name, fingerprint) for n, (name, fingerprint) in units.items() if not cache.result(name, fingerprint)
        )
        return [Session(n, outcome.scripts[n][1].name, fingerprint, cache.saved(name)) for n, name, fingerprint in left]

    cache.remove_uncommitted()
    runner.run("Speech", _tasks(studio, planner, pending(), runner.workers))
    again = pending()
    crashes = runner.run("Retry", (Record(studio, planner, (session,)) for session in again))
    cache.refresh()
    for number, crash in crashes.items():
        name = units[again[number].number][0]
        yield UnitResult(name, "", (), (Reject(name, "speech", "crashed", f"{name}: {crash.detail}"),), {})
    yield from (result for unit in units.values() if (result := cache.result(*unit)))


def synth(out: Path, conversations: int, **options: Any) -> Summary:
    """Writes and speaks role-play conversations, and packs them under `out`. See `Options`."""
    chosen, store = Options(**options), Store(absolute(out))
    if not isinstance(conversations, int) or conversations < 1:
        raise UsageError(f"conversations must be 1 or more, not {conversations}.")
    conversations = min(conversations, chosen.limit or conversations)
    settings = chosen.resolve(Settings())
    check_out(store)
    check_words(settings)
    pools = make_pools(settings, conversations)
    studio = _studio(settings, pools)
    check_tokenizer(settings.tokens.tokenizer)
    pack_inputs(settings)
    library = Library(store, settings, pools.planner, conversations)
    if chosen.dry_run:
        return _estimate(store, settings, conversations, library.survey(), chosen.placement.parallelism)
    _check_servers(studio, library, library.survey())
    with running(store, chosen) as runner:
        outcome = library.complete(runner, local=chosen.runner == "local")
        results = list(_record(store, studio, pools.planner, outcome, runner))
        tokens = library.tokens(outcome)
        rejects = [*outcome.rejects, *(reject for result in results for reject in result.rejects)]
        models = {"llm": library.models, "tokens": tokens, "tts": studio.version, "rhythm": vars(studio.rhythm)}
        entries = sorted((entry for result in results for entry in result.entries), key=lambda entry: entry.id)
        voices = sorted({person for entry in entries for person in entry.persons})
        catalogue = Catalogue(
            corpus="synth",
            items=conversations,
            settings=settings,
            recipes=chosen.recipe_names or default_recipes("synth"),
            models=plain(models | {"voices": voices, "words": words_version(settings)}),
            entries=tuple(entries),
            rejects=tuple(sorted(rejects, key=lambda reject: (reject.item, reject.stage, reject.detail))),
            notes=(
                f"The language model read {tokens['prompt']:,} tokens and wrote {tokens['completion']:,}.",
                *pools.notes,
            ),
        )
        save_catalogue(store, catalogue)
        return checked(pack_catalogue(store, catalogue, runner))
