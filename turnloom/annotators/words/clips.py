"""Speech cut into clips for a recogniser."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from turnloom.annotators.words.activity import Activity
from turnloom.annotators.words.drafts import Channel
from turnloom.annotators.words.hops import HOP_MS, decibels, hops, smooth
from turnloom.schemas.labels import Span
from turnloom.schemas.spans import merge

WINDOW_MS = 29_000
"""About what one of Whisper's windows holds."""
_GAP_MS = 300
_MARGIN_MS = 160
_PAUSE_MS = 700
_LONGEST_MS = 14_500  # Half a window, so that clips pack well.


class Clip(NamedTuple):
    channel: Channel
    speaker: str
    span: Span

    @property
    def length_ms(self) -> int:
        return self.span.end_ms - self.span.start_ms


class Audio(Sequence[Any]):
    """The samples of clips, read when asked for."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        self._clips = clips

    def __len__(self) -> int:
        return len(self._clips)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Audio(self._clips[index])
        return self._clips[index].channel.activity.clip(*self._clips[index].span)


def clip_spans(channel: Channel, speech: Sequence[Span]) -> list[Span]:
    """`speech` with margins, joined across short pauses, and cut at its quietest points where it runs long."""
    spans, stack = [], [channel.window(span, _MARGIN_MS) for span in merge(speech, _PAUSE_MS)][::-1]
    while stack:
        start, end = stack.pop()
        if end - start <= _LONGEST_MS:
            spans.append(Span(start, end))
        else:
            middle = _quietest(channel.activity, Span(start + 5000, min(start + _LONGEST_MS, end - 5000)))
            stack += [Span(middle, end), Span(start, middle)]
    return spans


def one_window(clips: Sequence[Clip]) -> list[Clip]:
    """As many of the clips as fit in a window, the first ones first."""
    chosen, left_ms = [], WINDOW_MS
    for clip in clips:
        if clip.length_ms <= left_ms:
            chosen.append(clip)
            left_ms -= clip.length_ms + _GAP_MS
    return chosen


def _quietest(activity: Activity, span: Span) -> int:
    window = hops(span.start_ms - 160, span.end_ms + 160)
    level = smooth(decibels(activity.power[window]) + 20 * activity.speaking[window], 13)[11:-11]
    return (window.start + 11 + int(np.argmin(level))) * HOP_MS
