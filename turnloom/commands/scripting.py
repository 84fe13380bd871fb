"""The driver's side of the first phase of `synth`: a checked, saved script for every conversation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from turnloom.models.llm import llm_version
from turnloom.pipelines.runner import Runner
from turnloom.pipelines.synthesis import SCRIPTS, WriteScripts
from turnloom.schemas import codec
from turnloom.schemas.hashing import stable_hash
from turnloom.schemas.inputs import Reject
from turnloom.schemas.settings import Settings
from turnloom.schemas.synth_settings import LlmSettings
from turnloom.storage.store import Store
from turnloom.synth.duplicates import Seen, Signature, signature
from turnloom.synth.plans import Planner, opening_of, split_of
from turnloom.synth.scripts import Script, Speech
from turnloom.synth.writing import SCRIPTS_VERSION, Commission

_DRAFTS = 2
"""A script that fails, or repeats an earlier one, is written afresh until there are this many."""
_WAVE = 64
"""Scripts for each of a server's slots in one local task. Its slots fall idle only as the task ends."""


class Saved(NamedTuple):
    """What the driver keeps of a script. `turns` is kept for openings only."""

    name: str
    digest: str
    signature: Signature
    tokens: tuple[int, int]
    fault: tuple[str, str] | None
    turns: tuple[Speech, ...]


class _Wanted(NamedTuple):
    """`key` and `opening` start the names of the drafts."""

    id: str
    stem: str
    key: str
    opening: str | None


@dataclass
class Outcome:
    """`scripts` is by index, with each conversation's id. `missing` must be written before the rest is known."""

    scripts: dict[int, tuple[str, Saved]]
    rejects: list[Reject]
    missing: dict[str, Commission]
    used: set[str]


class Library:
    """The scripts under OUT. A name holds a hash of all that the script depends on, so nothing else asks again."""

    def __init__(self, store: Store, settings: Settings, planner: Planner, conversations: int) -> None:
        self._store, self._settings, self._planner = store, settings, planner
        self.models = {split: llm_version(settings.llm.for_split(split)) for split in planner.parts}
        self._wanted = [self._want(index) for index in range(conversations)]
        self._saved: dict[str, Saved] = {}
        prefixes = {prefix for wanted in self._wanted for prefix in (wanted.key, wanted.opening)}
        self._read([name for name in store.list(SCRIPTS) if name.rpartition("-")[0] in prefixes])

    def _want(self, index: int) -> _Wanted:
        plan, synth = self._planner.plan(index), self._settings.synth
        how = SCRIPTS_VERSION, self.models[plan.split], synth.writer, synth.thoughts, synth.openers, synth.temperature
        key, opening = (f"{SCRIPTS}/{p.id}-{stable_hash(how, repr(p))[:16]}" for p in (plan, opening_of(plan)))
        return _Wanted(plan.id, plan.stem, key, opening if plan.shared else None)

    def _read(self, names: Sequence[str], fresh: bool = False) -> None:
        """A script that is damaged, or that failed under a lower bound than today's, counts as missing."""
        for name, data in zip(names, self._store.read_many(names), strict=True):
            with suppress(ValueError):
                script = codec.decode(Script, data)
                if fresh or not script.fault or script.attempts >= self._settings.synth.attempts:
                    turns = script.turns if script.id.endswith("-opening") else ()
                    known = stable_hash(data.decode()), signature(script.turns), script.tokens, script.fault, turns
                    self._saved[name] = Saved(name, *known)

    def _choose(self, commission: Commission, stem: str, seen: Seen | None, outcome: Outcome) -> Saved | None:
        """The first good draft, or else the last bad one. None if a draft has yet to be written."""
        # A draft follows from its opening's words, which a model would not write the same way twice.
        follows = stable_hash(commission.opening)[:8] * bool(commission.opening)
        for draft in range(_DRAFTS):
            name = f"{commission.name}-{follows}{draft}.json"
            if not (saved := self._saved.get(name)):
                outcome.missing[name] = replace(commission, name=name)
                return None
            outcome.used.add(name)
            if seen and not saved.fault and (original := seen.add(stem, saved.signature)):
                saved = saved._replace(fault=("near_duplicate", f"it says much the same as {original}"))
            if not saved.fault:
                break
        return saved

    def survey(self) -> Outcome:
        """Each script is compared with earlier ones only, so more conversations leave the first as they were."""
        outcome, seen = Outcome({}, [], {}, set()), Seen()
        for index, wanted in enumerate(self._wanted):
            saved = None
            if wanted.opening:
                saved = self._choose(Commission(index, wanted.opening, opens=True), wanted.stem, None, outcome)
            if not wanted.opening or (saved and not saved.fault):
                commission = Commission(index, wanted.key, saved.turns if saved else ())
                saved = self._choose(commission, wanted.stem, seen, outcome)
            if saved and saved.fault:
                outcome.rejects.append(Reject(wanted.id, "script", saved.fault[0], f"{wanted.id}: {saved.fault[1]}"))
            elif saved:
                outcome.scripts[index] = wanted.id, saved
        return outcome

    def by_model(self, commissions: Sequence[Commission]) -> dict[LlmSettings, list[Commission]]:
        groups: dict[str, list[Commission]] = defaultdict(list)
        for commission in commissions:
            groups[split_of(commission.index, self._planner.shares)].append(commission)
        models: dict[LlmSettings, list[Commission]] = defaultdict(list)
        for split, own in groups.items():
            models[self._settings.llm.for_split(split)] += own
        return models

    def _phases(self, commissions: Sequence[Commission], runner: Runner, local: bool) -> Iterator[list[WriteScripts]]:
        """A server is called from one task at a time, which makes its limits exact on any number of workers."""
        for llm, own in self.by_model(commissions).items():
            if llm.backend == "embedded":
                count = max(min(runner.workers, -(-len(own) // 4)), -(-len(own) // llm.concurrency))
                phases = [[own[first::count] for first in range(count)]]
            else:
                size = _WAVE * llm.concurrency if local else len(own)
                phases = [[own[first : first + size]] for first in range(0, len(own), size)]
            for groups in phases:
                yield [WriteScripts(self._settings, llm, self._planner, tuple(group)) for group in groups]

    def complete(self, runner: Runner, local: bool) -> Outcome:
        """Writes what is missing. Openings go first, so that their pairs can be batched with all the rest."""
        while (outcome := self.survey()).missing:
            missing = [c for c in outcome.missing.values() if c.opens] or list(outcome.missing.values())
            names = [commission.name for commission in missing]
            self._store.remove(self._store.list(SCRIPTS).keys() & set(names))
            for tasks in self._phases(missing, runner, local):
                runner.run_all("Scripts", tasks)
            self._read(names, fresh=True)
        return outcome

    def tokens(self, outcome: Outcome) -> dict[str, int]:
        """What the model read and wrote for these conversations, failed drafts included."""
        counts = [self._saved[name].tokens for name in outcome.used]
        return {"prompt": sum(read for read, _ in counts), "completion": sum(written for _, written in counts)}
