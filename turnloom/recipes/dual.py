"""Recipe `dual`: the user's audio with a delayed text stream and an undelayed event stream."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turnloom.models.tokenizer import WordTokenizer
from turnloom.recipes import streams
from turnloom.recipes.windows import Window, cut_windows, total_frames
from turnloom.schemas.annotations import AnnotatedTrack, Annotation
from turnloom.schemas.clock import FRAME_MS
from turnloom.schemas.labels import Turn
from turnloom.schemas.settings import Settings


@dataclass(frozen=True)
class Labels:
    """One sample's labels: `arrays` becomes its npz member, and `record` its json member."""

    user: AnnotatedTrack
    frames: range
    arrays: dict[str, NDArray[Any]]
    record: dict[str, Any]


class _User:
    """The streams of the whole conversation with one speaker as the user."""

    def __init__(
        self,
        annotation: Annotation,
        track: AnnotatedTrack,
        turns: Sequence[Turn],
        tokenizer: WordTokenizer,
        settings: Settings,
    ) -> None:
        self.annotation, self.track = annotation, track
        delay = settings.tokens.delay_ms // FRAME_MS
        forms = (word.spoken if settings.tokens.form == "spoken" else word.word for word in track.words)
        self.text = streams.place_words([w.start_ms for w in track.words], list(map(tokenizer.encode, forms)), delay)
        self.events = streams.place_events(turns, track.speaker)
        self.doubtful = streams.doubtful_words(track)
        self.windows = list(cut_windows(annotation.n_frames, track.words, self.text, delay, settings.window))

        length = total_frames(annotation.n_frames, self.text)
        special = tokenizer.special
        self.arrays: dict[str, NDArray[Any]] = {
            "text": np.full(length, special["<EMP>"], np.int32),
            "events": np.full(length, special["<EMP>" if len(annotation.tracks) > 1 else "<NULL>"], np.int32),
            "text_mask": streams.text_mask(annotation, track, self.text, delay, length),
            "events_mask": streams.events_mask(annotation, track, turns, self.events, length),
        }
        self.arrays["text"][self.text.frames] = self.text.ids
        self.arrays["events"][[event.frame for event in self.events]] = [special[e.token] for e in self.events]
        if track.lips:
            self.arrays["lips_valid"] = streams.within(range(0, length * FRAME_MS, FRAME_MS), track.lips.valid)

    def labels(self, window: Window) -> Labels | None:
        start = window.frames.start
        events = [event for event in self.events if event.frame in window.own]
        if not window.words and not events:
            return None
        arrays = {name: array[start : window.frames.stop].copy() for name, array in self.arrays.items()}
        for name, own in (("text_mask", window.text), ("events_mask", window.own)):
            arrays[name][: own.start - start] = False
            arrays[name][own.stop - start :] = False
        part = slice(window.words.start, window.words.stop)
        placed = zip(
            self.track.words[part],
            (self.text.first[part] - start).tolist(),
            (self.text.stop[part] - self.text.first[part]).tolist(),
            self.doubtful[part].tolist(),
            strict=True,
        )
        record = {
            "conversation": self.annotation.id,
            "user": self.track.speaker,
            "language": self.annotation.language or "und",
            "start_frame": start,
            "n_frames": len(window.frames),
            "words": [
                {
                    "word": word.word,
                    "spoken": word.spoken,
                    "start_ms": word.start_ms,
                    "end_ms": word.end_ms,
                    "frame": frame,
                    "n_tokens": n_tokens,
                    "doubtful": doubtful,
                }
                for word, frame, n_tokens, doubtful in placed
            ],
            "events": [
                {
                    "token": token,
                    "kind": turn.kind,
                    "speaker": turn.speaker,
                    "start_ms": turn.start_ms,
                    "end_ms": turn.end_ms,
                    "frame": frame - start,
                    "doubtful": not arrays["events_mask"][frame - start],
                }
                for frame, token, turn in events
            ],
            "mix": {"condition": "clean", "snr_db": None, "sources": []},
        }
        return Labels(self.track, window.frames, arrays, record)


def dual(
    annotation: Annotation, turns: Sequence[Turn], tokenizer: WordTokenizer, settings: Settings
) -> Iterator[Labels | None]:
    """Each speaker's windows in turn. None stands for a window with nothing of the user's to learn from."""
    for track in annotation.tracks:
        user = _User(annotation, track, turns, tokenizer, settings)
        yield from map(user.labels, user.windows)
