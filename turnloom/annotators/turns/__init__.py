"""Turns, interruptions, backchannels and contained overlaps, from timed words."""

from collections.abc import Mapping, Sequence

from turnloom.annotators.turns import context, pairwise
from turnloom.schemas.labels import Turn, Word
from turnloom.schemas.settings import TurnSettings


def label_turns(words: Mapping[str, Sequence[Word]], settings: TurnSettings) -> list[Turn]:
    """Turns by start, given each speaker's words in spoken order. Every word is in exactly one."""
    return pairwise.label(words) if settings.rules == "pairwise" else context.label(words)
