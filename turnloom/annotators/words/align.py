"""Timing English utterances with the embedded aligner, when line times may be off by half a second."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from turnloom.annotators.words.drafts import Channel, Utterance
from turnloom.models.sphinx import load_sphinx
from turnloom.schemas.labels import Span, Word
from turnloom.schemas.spans import subtract

WEAK = 0.5
"""A word of lower confidence gets a second opinion."""
_REACH_MS = 700
_MARGIN_MS = 200
_GROUP_MS = 15_000
_CONTEXT_WORDS = 4

Slot = tuple[Utterance, int]
Trial = dict[Slot, Word]


def align_lines(channel: Channel, utterances: Sequence[Utterance]) -> None:
    """Time transcript lines, given in order of time. One that fits no window is left without words."""
    aligner = _Aligner(channel)
    chain = [utterance for utterance in utterances if not utterance.inset]
    before: Utterance | None = None
    for first, last in _groups(channel, chain):
        aligner.place(chain[first:last], before, chain[last] if last < len(chain) else None)
        before = chain[last - 1]
    for utterance, earlier, later in zip(chain, [None, *chain], [*chain[1:], None], strict=False):
        aligner.reconsider(utterance, earlier, later)
    for utterance in utterances:
        if utterance.inset:
            aligner.reconsider(utterance, None, None)


def align_clip(channel: Channel, utterance: Utterance) -> None:
    """Time words that were recognised in exactly `utterance.span`."""
    _keep(_Aligner(channel).attempt(_slots([utterance]), utterance.span))


def fit(utterance: Utterance | None) -> float:
    """The aligner's mean confidence."""
    return fmean(word.confidence for word in utterance.words) if utterance and utterance.words else 0.0


def _slots(utterances: Sequence[Utterance]) -> list[Slot]:
    return [(utterance, index) for utterance in utterances for index in range(len(utterance.spoken))]


def _keep(trial: Trial) -> None:
    for (utterance, index), word in trial.items():
        utterance.words[index : index + 1] = [word]


def _runs_on(channel: Channel, before: Utterance, after: Utterance) -> bool:
    """Whether two lines must be aligned together, because no pause lies just where their times say."""
    end, start = before.span.end_ms, after.span.start_ms
    if start - end >= 2 * _REACH_MS or (before.speaker != after.speaker and end - start > 300):
        return False
    return start - end < 250 or channel.activity.weight_ms(end + 60, start - 60) > 30


def _groups(channel: Channel, chain: Sequence[Utterance]) -> Iterator[tuple[int, int]]:
    first = 0
    for index in range(1, len(chain) + 1):
        if (
            index == len(chain)
            or chain[index].span.end_ms - chain[first].span.start_ms > _GROUP_MS
            or not _runs_on(channel, chain[index - 1], chain[index])
        ):
            yield first, index
            first = index


class _Aligner:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._activity = channel.activity
        self._tried: set[tuple[Slot, Slot, Span]] = set()

    def attempt(self, slots: list[Slot], window: Span) -> Trial:
        """Empty if there is no path, or if the same has been tried."""
        window = self._channel.window(window, 0)
        if (key := (slots[0], slots[-1], window)) in self._tried:
            return {}
        self._tried.add(key)
        found = load_sphinx().align(self._activity.clip(*window), [owner.spoken[index] for owner, index in slots])
        start = window.start_ms
        return {
            (owner, index): owner.word(index, (start + word.start_ms, start + word.end_ms), "sphinx", word.confidence)
            for (owner, index), word in zip(slots, found or (), strict=False)
        }

    def place(self, group: Sequence[Utterance], before: Utterance | None, after: Utterance | None) -> None:
        """The first opinion. Where talk runs on from the last group, its last words are timed again with these."""
        span = Span(group[0].span.start_ms, max(utterance.span.end_ms for utterance in group))
        room = Span(span.start_ms - _REACH_MS, span.end_ms + _REACH_MS)
        if after and not _runs_on(self._channel, group[-1], after):
            room = Span(room.start_ms, min(room.end_ms, max(after.span.start_ms - 60, span.end_ms)))
        if before and before.words and _runs_on(self._channel, before, group[0]):
            carried = _slots([before])[-_CONTEXT_WORDS:]
            start = min(_opening(before, carried[0][1]), span.start_ms)
            _keep(self.attempt(carried + _slots(group), Span(start, self._window(span, room).end_ms)))
        else:
            if before:
                room = Span(max(room.start_ms, min(before.extent.end_ms, span.start_ms)), room.end_ms)
            _keep(self.attempt(_slots(group), self._window(span, room)))

    def reconsider(self, utterance: Utterance, before: Utterance | None, after: Utterance | None) -> None:
        """Second opinions: the line's own times, all the room between its neighbours, and the three joined."""
        span = utterance.span
        far = Span(span.start_ms - 2 * _REACH_MS, span.end_ms + 2 * _REACH_MS)
        near = [other for other in (before, after) if other and other.words and _overlap(other.extent, far) > 0]
        if not self._is_weak(utterance, near):
            return
        start = before.extent.end_ms if before and before in near else far.start_ms
        end = after.extent.start_ms if after and after in near else far.end_ms
        own = _slots([utterance])
        trials = [self.attempt(own, Span(span.start_ms - 100, span.end_ms + 100))]
        if start < end:
            trials.append(self.attempt(own, self._window(span, Span(max(start, far[0]), min(end, far[1])))))
        if near:
            lead = _slots([before])[-_CONTEXT_WORDS:] if before and before in near else []
            tail = _slots([after])[:_CONTEXT_WORDS] if after and after in near else []
            window = self._window(span, far)
            start = _opening(*lead[0]) if lead else window.start_ms
            end = _closing(*tail[-1]) if tail else window.end_ms
            trials.append(self.attempt(lead + own + tail, Span(start, end)) if start < end else {})
        trials = [{}] * bool(utterance.words) + [trial for trial in trials if trial]
        _keep(min(trials, key=lambda trial: self._loss(trial, [utterance, *near], far), default={}))

    def _window(self, span: Span, room: Span) -> Span:
        """The stated span and the speech around it, as far as there is room."""
        speech = [span, *self._activity.speech_in(*room)]
        start, end = min(start for start, _ in speech), max(end for _, end in speech)
        return Span(max(start - _MARGIN_MS, room.start_ms), min(end + _MARGIN_MS, room.end_ms))

    def _is_weak(self, utterance: Utterance, near: list[Utterance]) -> bool:
        """Whether another window might do better. None would for a poor word in the middle of a line."""
        words = utterance.words
        if not words or any(word.confidence < WEAK for word in (*words[:2], *words[-2:])):
            return True
        if sum(word.confidence < WEAK for word in words) > len(words) / 3 or _drift_ms(utterance, words):
            return True
        return (
            self._unexplained_ms([word for other in (utterance, *near) for word in other.words], utterance.span) > 300
        )

    def _unexplained_ms(self, words: list[Word], span: Span) -> int:
        left = subtract(self._activity.speech_in(*span), [(word.start_ms, word.end_ms) for word in words])
        return sum(self._activity.weight_ms(*stretch) for stretch in left)

    def _loss(self, trial: Trial, utterances: list[Utterance], region: Span) -> float:
        """About the number of words that would be wrong if `trial` were kept."""
        timed = [[trial.get(slot) or owner.words[slot[1]] for slot in _slots([owner])] for owner in utterances]
        loss = sum(1 - word.confidence + _stretch_ms(word) / 300 for words in timed for word in words)
        own = Span(timed[0][0].start_ms, timed[0][-1].end_ms)
        for other, words in zip(utterances[1:], timed[1:], strict=True):
            if other.speaker == utterances[0].speaker:
                loss += max(_overlap(own, Span(words[0].start_ms, words[-1].end_ms)), 0) / 400
        loss += sum(_drift_ms(owner, words) for owner, words in zip(utterances, timed, strict=True)) / 500
        return loss + self._unexplained_ms([word for words in timed for word in words], region) / 800


def _opening(utterance: Utterance, index: int) -> int:
    """Where a window that begins with this word should."""
    start = utterance.words[index].start_ms - _MARGIN_MS
    return max(start, utterance.words[index - 1].end_ms) if index else start


def _closing(utterance: Utterance, index: int) -> int:
    end = utterance.words[index].end_ms + _MARGIN_MS
    return min(end, utterance.words[index + 1].start_ms) if index + 1 < len(utterance.words) else end


def _overlap(one: Span, other: Span) -> int:
    return min(one.end_ms, other.end_ms) - max(one.start_ms, other.start_ms)


def _drift_ms(utterance: Utterance, words: list[Word]) -> int:
    """How much further the words lie outside their line than its times are ever off."""
    outside = max(utterance.span.start_ms - words[0].start_ms, words[-1].end_ms - utterance.span.end_ms)
    return max(outside - _REACH_MS, 0)


def _stretch_ms(word: Word) -> int:
    """How much longer a word is than a slow speaker would make it."""
    return max(word.end_ms - word.start_ms - 500 - 70 * len(word.spoken), 0)
