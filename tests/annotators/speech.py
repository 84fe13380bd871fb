"""Synthetic calls for the tests of words."""

import json
from functools import cache

import numpy as np

from turnloom.annotators.words import Recording, annotate_words
from turnloom.media.waveform import Waveform
from turnloom.models.voice import speak
from turnloom.schemas.hashing import stable_hash
from turnloom.schemas.inputs import Conversation, Line, Source, Track
from turnloom.schemas.settings import Settings

JOHN, KRISTIN = "en_US-john-medium", "en_US-kristin-medium"
FIRST = "We moved to the coast last summer because of my job."
SECOND = "The children really like their new school."
THIRD = "How long have you been living in the city?"
TINY = "openai/whisper-tiny"


@cache
def said(text, voice=JOHN):
    """Without the silence at either end, so that a line's times are its words'."""
    samples = speak(text, voice)
    loud = np.flatnonzero(np.abs(samples) > 0.02)
    return samples[loud[0] : loud[-1]] / 2


def side(length_ms, *script, voice=JOHN):
    """The samples and lines of (start_ms, text) entries, over faint noise."""
    samples = np.random.default_rng(len(voice)).normal(0, 2e-4, length_ms * 16).astype(np.float32)
    lines = []
    for start_ms, text in script:
        speech = said(text, voice)
        samples[start_ms * 16 :][: len(speech)] += speech
        lines.append(Line(text, start_ms, start_ms + len(speech) // 16))
    return samples, tuple(lines)


def recording(*sides, machine_text=False, **details):
    """Speakers A, B, ... from (samples, lines). Sides with the same samples share a waveform."""
    shared = {id(samples): Waveform(samples) for samples, _ in sides}
    tracks = tuple(
        Track(name, name, Source(f"{name}.wav", 0, ""), lines=lines and tuple(lines), machine_text=machine_text)
        for name, (_, lines) in zip("ABC", sides, strict=False)
    )
    waveforms = {track.speaker: shared[id(samples)] for track, (samples, _) in zip(tracks, sides, strict=True)}
    return Recording(Conversation("call", tracks, **details), waveforms)


class Saved(dict):
    def __call__(self, key, compute):
        if (name := stable_hash(key)) not in self:
            self[name] = json.dumps(compute())
        return json.loads(self[name])


def annotate(*recordings, memo=None, model=TINY, mfa=None, **words):
    settings = Settings(words=words, whisper={"model": model}, mfa=mfa or {})
    results = annotate_words(recordings, settings, Saved() if memo is None else memo)
    for each, result in zip(recordings, results, strict=True):
        for speaker, track in getattr(result, "tracks", {}).items():
            starts = [word.start_ms for word in track.words]
            assert starts == sorted(starts)
            assert all(0 <= word.start_ms < word.end_ms <= each.waveforms[speaker].duration_ms for word in track.words)
            assert all(type(word.start_ms) is type(word.end_ms) is int for word in track.words)
    return results[0] if len(results) == 1 else results


def text(track):
    return " ".join(word.word for word in track.words)


def spoken(track):
    return " ".join(word.spoken for word in track.words)


def covers(spans, start_ms, end_ms):
    """The share of a stretch that lies in `spans`, or in words."""
    overlaps = (min(span.end_ms, end_ms) - max(span.start_ms, start_ms) for span in spans)
    return sum(max(overlap, 0) for overlap in overlaps) / (end_ms - start_ms)
