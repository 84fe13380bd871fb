"""From a script to an ordinary recording: a track for each speaker, with its transcript."""

import base64
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from turnloom.annotators.words import Recording
from turnloom.media.flac import decode_flac, encode_flac
from turnloom.media.noise import Noise, list_noise, noise_of_split, noise_sounds
from turnloom.media.waveform import Samples, Waveform
from turnloom.models.tts import load_tts
from turnloom.schemas.clock import SAMPLES_PER_MS
from turnloom.schemas.errors import BadInput, UsageError
from turnloom.schemas.inputs import Conversation, Line, Source, Split, Track
from turnloom.schemas.labels import Span
from turnloom.schemas.memo import Memo
from turnloom.schemas.settings import Settings
from turnloom.synth.plans import Plan, random_of
from turnloom.synth.rhythm import Rhythm
from turnloom.synth.scripts import Script, Speech
from turnloom.synth.speech import LEVEL, Spoken, gender_of, speak
from turnloom.synth.timeline import EDGE_MS, Placed, Timeline
from turnloom.synth.voices import Voice, cast_voices, widened

SPEECH_VERSION = 1
"""Raise this when the same script and voices would give other audio or times."""


@contextmanager
def _as_room_noise() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise UsageError(str(error).replace("mix.noise", "timeline.noise")) from error


def room_noise(folder: str | None, splits: Sequence[Split]) -> dict[Split, list[Noise]]:
    """Each split's own files. Raises UsageError."""
    with _as_room_noise():
        noise = list_noise(folder) if folder else []
        return {split: noise_of_split(noise, split) for split in splits if noise}


def _line(placed: Placed) -> Line:
    turn, times = placed.turn, placed.words if placed.sound.given else None
    return Line(turn.text, *placed.span, times, addressed=turn.addressed, thought=turn.thought)


@dataclass(frozen=True)
class Studio:
    """Everything but the script that decides a recording. `version` is the synthesiser's."""

    settings: Settings
    version: str
    voices: dict[Split, list[Voice]]
    rhythm: Rhythm
    noise: dict[Split, list[Noise]]

    def record(self, plan: Plan, script: Script, memo: Memo) -> Recording:
        """Raises BadInput if a line cannot be spoken."""
        settings = self.settings
        # The assistant chooses last, so the people of a contrast pair sound the same under either role.
        cast = cast_voices(
            [*plan.people, plan.assistant],
            widened(self.voices[plan.split]),
            random_of(settings.seed, plan.stem, "voices"),
            partial(gender_of, load_tts(settings.tts)),
        )

        def backchannel(turn: Speech) -> Spoken | None:
            with suppress(BadInput):
                return self._speak([turn], cast, memo)[0]
            return None

        timeline = Timeline(plan, self.rhythm, settings.timeline, settings.seed)
        placed = timeline.place(script.turns, self._speak(script.turns, cast, memo))
        placed = sorted([*placed, *timeline.backchannels(placed, backchannel)], key=lambda line: line.span)
        end_ms = max(line.span.end_ms for line in placed) + EDGE_MS
        tracks, waveforms = [], {}
        for name in plan.names:
            own = [line for line in placed if line.turn.speaker == name]
            role = script.role if name == plan.assistant.name else None
            source = Source(f"{plan.id}/{name}", 0, "")
            lines = tuple(map(_line, own))
            tracks.append(Track(name, cast[name].person, source, lines=lines, role=role, assistant=bool(role)))
            samples = self._room(plan, name, end_ms)
            for line in own:
                heard = samples[line.at_ms * SAMPLES_PER_MS :][: len(line.sound.samples)]
                heard += line.sound.samples[: len(heard)]
            waveforms[name] = Waveform(samples)
        return Recording(Conversation(plan.id, tuple(tracks), plan.split, "en"), waveforms)

    def _speak(self, turns: Sequence[Speech], cast: dict[str, Voice], memo: Memo) -> list[Spoken]:
        """Saved, so that a new timeline asks the synthesiser for nothing but its new backchannels."""
        tts, lines = load_tts(self.settings.tts), [(turn.text, cast[turn.speaker]) for turn in turns]

        def compute() -> list[Any]:
            with ThreadPoolExecutor(tts.threads) as pool:
                sounds = pool.map(lambda line: speak(tts, line[0], line[1], self.settings.tts.attempts), lines)
                return [(base64.b64encode(encode_flac(s.samples)).decode(), s.words, s.given) for s in sounds]

        return [
            Spoken(decode_flac(base64.b64decode(flac)), tuple(Span(*word) for word in words), given)
            for flac, words, given in memo(("speech", SPEECH_VERSION, self.version, lines), compute)
        ]

    def _room(self, plan: Plan, name: str, end_ms: int) -> Samples:
        """One room for the conversation, heard from another point in each track. The mix has `timeline.snr_db`."""
        samples = np.zeros(end_ms * SAMPLES_PER_MS, np.float32)
        if self.noise:
            seed = self.settings.seed, plan.stem, "room"
            (sound,) = noise_sounds([random_of(*seed).choice(self.noise[plan.split])], plan.stem)
            with _as_room_noise():
                sound.add_to(samples, np.random.default_rng(random_of(*seed, name).getrandbits(64)))
            samples *= np.float32(LEVEL * 10 ** (-self.settings.timeline.snr_db / 20) / len(plan.names) ** 0.5)
        return samples


def word_settings(recording: Recording, settings: Settings) -> Settings:
    """The script is what was said, and the synthesiser's own times are kept unless another aligner is asked for."""
    words = settings.words
    timed = all(line.word_times for track in recording.conversation.tracks for line in track.lines or ())
    source = "transcript" if words.source == "auto" else words.source
    timing = words.timing
    if timing in ("auto", "given"):
        timing = "given" if timed and source == "transcript" else "auto"
    return settings.model_copy(update={"words": words.model_copy(update={"source": source, "timing": timing})})
