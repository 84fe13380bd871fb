"""Timed words as NIST's CTM, with the speaker in the place of the channel."""

from turnloom.exports.destination import Destination
from turnloom.exports.selection import Selection
from turnloom.formats.ctm import ctm_line
from turnloom.formats.names import field


def write(selection: Selection, destination: Destination) -> None:
    with destination.by_split("{}.ctm", selection.splits) as files:
        for talk in selection.talks():
            for speaker, words in sorted(talk.words.items()):
                owner = f"{field(talk.id)} {field(speaker)}"
                lines = [ctm_line(owner, word, start, end, score) for _, word, start, end, score, _ in words]
                files[talk.split].write("".join(lines))
