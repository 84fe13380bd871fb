"""A conversation's words while they are being worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from turnloom.annotators.words.activity import Activity
from turnloom.schemas.inputs import Track
from turnloom.schemas.labels import Span, Word

Timing = Literal["sphinx", "mfa", "whisper", "given", "interpolated"]


@dataclass(eq=False)
class Utterance:
    """Words that one speaker said together, somewhere in or near `span`.

    `prior` holds the times that came with the text, from the corpus or from Whisper, and `probabilities` Whisper's
    belief in each word. `words` stays empty until the utterance is timed. `unclear` lists the indices of the words
    that follow unintelligible speech, and `doubted` those of the words that may be wrong. An `inset` is merged with
    the others by time, not by its place in the list.
    """

    speaker: str
    written: list[str]
    spoken: list[str]
    span: Span
    language: str
    source: Literal["transcript", "whisper", "sphinx"] = "transcript"
    prior: list[Span | None] = field(default_factory=list)
    probabilities: list[float] = field(default_factory=list)
    unclear: list[int] = field(default_factory=list)
    inset: bool = False
    words: list[Word] = field(default_factory=list)
    doubted: list[int] = field(default_factory=list)

    def word(self, index: int, span: tuple[int, int], timing: Timing, confidence: float) -> Word:
        confidence = round(min(max(float(confidence), 0.0), 1.0), 3)
        return Word(self.written[index], self.spoken[index], span[0], span[1], self.source, timing, confidence)

    def part(self, first: int, last: int, span: Span) -> "Utterance":
        """The words from `first` up to `last`, not yet timed."""
        end = last + (last == len(self.written))
        return Utterance(
            self.speaker,
            self.written[first:last],
            self.spoken[first:last],
            span,
            self.language,
            self.source,
            self.prior[first:last],
            self.probabilities[first:last],
            [index - first for index in self.unclear if first <= index < end],
            self.inset,
        )

    @property
    def extent(self) -> Span:
        """Where its words are, as far as is known."""
        if not self.words:
            return self.span
        return Span(min(word.start_ms for word in self.words), max(word.end_ms for word in self.words))


@dataclass(eq=False)
class Channel:
    """One waveform, and what its speakers said. `noises` are the spans in which a transcript notes other sounds."""

    tracks: list[Track]
    activity: Activity
    language: str | None = None
    utterances: list[Utterance] = field(default_factory=list)
    noises: list[Span] = field(default_factory=list)
    doubtful: list[Span] = field(default_factory=list)
    transcribed: bool = False
    to_whisper: list[Span] = field(default_factory=list)

    @property
    def shared(self) -> bool:
        return len(self.tracks) > 1

    @property
    def by_hand(self) -> bool:
        """Whether people wrote its transcript, who seldom leave out a filler or write down bleed."""
        return self.transcribed and not any(track.machine_text for track in self.tracks)

    def window(self, span: Span, margin_ms: int) -> Span:
        """A span with margins, inside the recording and never empty."""
        end = min(max(span.end_ms + margin_ms, 1), self.activity.duration_ms)
        return Span(min(max(span.start_ms - margin_ms, 0), end - 1), end)


def spread(spoken: Sequence[str], spans: Sequence[Span]) -> list[Span]:
    """Times for words that are known only to lie in `spans`, by their lengths. No word crosses a gap."""
    ends = np.cumsum([end - start for start, end in spans])
    edges = np.cumsum([0, *(len(word) + 2 for word in spoken)])
    edges = edges * ends[-1] // max(edges[-1], 1)
    times = []
    for start, end in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
        index = min(int(np.searchsorted(ends, (start + end) / 2)), len(spans) - 1)
        shift = spans[index].end_ms - int(ends[index])
        times.append(Span(max(start + shift, spans[index].start_ms), min(end + shift, spans[index].end_ms)))
    return times


def fill_gaps(
    spoken: Sequence[str], known: Sequence[Span | None], span: Span, activity: Activity | None = None
) -> list[Span]:
    """Times for every word: those `known`, and the others spread over the speech between them."""
    times: list[Span] = []
    for index, after in enumerate([*known, Span(span.end_ms, span.end_ms)]):
        if after is None:
            continue
        if missing := spoken[len(times) : index]:
            start = min(times[-1].end_ms if times else span.start_ms, after.start_ms)
            speech = activity.speech_in(start, after.start_ms) if activity else []
            times += spread(missing, speech or [Span(start, after.start_ms)])
        times.append(after)
    return times[:-1]
