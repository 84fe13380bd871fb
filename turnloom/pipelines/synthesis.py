"""The tasks of `synth`. Each saves a conversation as soon as it is done, and skips what an earlier try saved."""

from dataclasses import dataclass
from typing import NamedTuple

from turnloom.annotators.conversation import annotate_recordings
from turnloom.models.llm import load_llm
from turnloom.schemas import codec
from turnloom.schemas.annotations import Entry, Ref, UnitResult
from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Reject
from turnloom.schemas.settings import Settings
from turnloom.schemas.synth_settings import LlmSettings
from turnloom.storage.blobs import new_blob
from turnloom.storage.cache import ANNOTATIONS, UnitCache, commit
from turnloom.storage.store import Store
from turnloom.synth.plans import Plan, Planner
from turnloom.synth.recording import Studio, word_settings
from turnloom.synth.scripts import Script
from turnloom.synth.writing import Commission, write_script

SCRIPTS = "cache/scripts"


@dataclass(frozen=True)
class WriteScripts:
    settings: Settings
    llm: LlmSettings
    planner: Planner
    commissions: tuple[Commission, ...]

    @property
    def weight(self) -> int:
        return len(self.commissions)

    def run(self, store: Store) -> None:
        missing = (commission for commission in self.commissions if not store.exists(commission.name))
        for name, script in load_llm(self.llm).run(write_script(c, self.planner, self.settings) for c in missing):
            store.write(name, codec.encode(script))


class Session(NamedTuple):
    """A conversation to record: the name of its script, and what earlier runs saved for it."""

    number: int
    script: str
    fingerprint: str
    saved: dict[str, Ref]


@dataclass(frozen=True)
class Record:
    studio: Studio
    planner: Planner
    sessions: tuple[Session, ...]

    @property
    def weight(self) -> int:
        return len(self.sessions)

    def _outcomes(self, plan: Plan, script: Script, cache: UnitCache) -> list[Entry | Reject]:
        try:
            recording = self.studio.record(plan, script, cache)
        except BadInput as error:
            return [Reject.of(plan.id, "speech", error)]
        return list(annotate_recordings([recording], word_settings(recording, self.studio.settings), cache))

    def run(self, store: Store) -> None:
        for session in self.sessions:
            plan, script = self.planner.plan(session.number), codec.decode(Script, store.read(session.script))
            with new_blob(store, ANNOTATIONS) as blob:
                cache = UnitCache(store, blob, session.saved)
                outcomes = self._outcomes(plan, script, cache)
                size = blob.size
            entries = tuple(outcome for outcome in outcomes if isinstance(outcome, Entry))
            rejects = tuple(outcome for outcome in outcomes if isinstance(outcome, Reject))
            commit(store, blob.name, size, [UnitResult(plan.id, session.fingerprint, entries, rejects, cache.saved)])
