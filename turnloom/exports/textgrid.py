"""A TextGrid for each conversation, with each speaker's words, turns and doubtful words."""

from collections.abc import Iterator
from itertools import groupby

from turnloom.exports.destination import Destination
from turnloom.exports.selection import Selection, Talk
from turnloom.formats.textgrid import WORDS, Interval, textgrid


def _tiers(talk: Talk) -> Iterator[tuple[str, list[Interval]]]:
    for speaker, words in talk.words.items():
        yield speaker + WORDS, [Interval(word.start_ms, word.end_ms, word.word) for word in words]
    for speaker, words in talk.words.items():
        yield f"{speaker} - turns", [Interval(t.start_ms, t.end_ms, t.kind) for t in talk.turns if t.speaker == speaker]
        if runs := [list(run) for doubtful, run in groupby(words, lambda word: word.doubtful) if doubtful]:
            yield f"{speaker} - doubtful", [Interval(run[0].start_ms, run[-1].end_ms, "?") for run in runs]


def write(selection: Selection, destination: Destination) -> None:
    for talk in selection.talks():
        with destination.create(f"{destination.stem(talk.id)}.TextGrid", editable=True) as file:
            file.write(textgrid(dict(_tiers(talk)), talk.end_ms).encode())
