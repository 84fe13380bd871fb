"""The context rules' first pass: which stretches are backchannels, and which cannot take the floor."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from turnloom.annotators.turns.english import CONTINUERS, Sort, ends_in_question, response_sort
from turnloom.annotators.turns.stretches import INTERRUPTION_MS, PAUSE_MS, Stretch, order, split_at_pauses
from turnloom.schemas.labels import Word

Role = Literal["talk", "aside", "backchannel"]
"""An aside, such as a lone "um", takes the floor only if its holder leaves it."""


class Thresholds(NamedTuple):
    """The values that were chosen on labelled meetings. The benchmark cross-validates that choice."""

    pause_ms: int = 200
    """A pause this long sets a response apart from the speaker's other words."""
    onset_ms: int = 800
    """So does this much time from its start to the next word's, where word times absorb pauses."""
    opening_ms: int = 1000
    """A response in a gap opens its speaker's turn if their talk follows within this."""


_EARLY_ANSWER_MS = 1000


@dataclass(slots=True)
class Piece:
    """A stretch that is all response (`sort` says which) or is not, and when its speaker's next talk starts."""

    stretch: Stretch
    sort: Sort | None
    next_talk_ms: float = float("inf")
    role: Role = "talk"


def find_roles(words: Mapping[str, Sequence[Word]], thresholds: Thresholds) -> list[Piece]:
    """Every speaker's pieces, by start."""
    pieces = [piece for speaker, own in words.items() for piece in _pieces(speaker, own, thresholds)]
    pieces.sort(key=lambda piece: order(piece.stretch))
    talk_ends: dict[str, int] = {}
    floor: Stretch | None = None  # The talk that ends last, with the words that its speaker said before it.
    for piece in pieces:
        own = piece.stretch
        follows_own_talk = own.start_ms - talk_ends.get(own.speaker, -PAUSE_MS) < PAUSE_MS
        if piece.sort and floor and floor.speaker != own.speaker and not follows_own_talk:
            piece.role = _role(piece, floor, len(words) == 2, thresholds)
        if piece.role != "talk":
            continue
        talk_ends[own.speaker] = own.end_ms
        if floor and floor.speaker == own.speaker:
            floor.extend(own)
        elif not floor or own.end_ms > floor.end_ms:
            floor = Stretch.of(own.speaker, own.words)
    return pieces


def _role(piece: Piece, floor: Stretch, two_party: bool, thresholds: Thresholds) -> Role:
    own, sort = piece.stretch, piece.sort
    lead_ms = floor.end_ms - own.start_ms
    if lead_ms <= (INTERRUPTION_MS if sort == "continuer" else _EARLY_ANSWER_MS) and ends_in_question(floor.words):
        return "aside" if sort == "hesitation" else "talk"
    under_speech = lead_ms > INTERRUPTION_MS
    if sort == "hesitation" or (sort == "verdict" and not (two_party and under_speech)):
        return "aside"
    if sort == "yes" and not under_speech:  # Mostly the answer to a question that the words do not show.
        return "talk"
    wait_ms = piece.next_talk_ms - own.end_ms
    if sort == "continuer":
        return "backchannel" if under_speech or wait_ms >= thresholds.pause_ms else "talk"
    floor_is_free = floor.end_ms <= own.end_ms + INTERRUPTION_MS
    return "aside" if floor_is_free and wait_ms < thresholds.opening_ms else "backchannel"


def _pieces(speaker: str, words: Sequence[Word], thresholds: Thresholds) -> list[Piece]:
    stretches = split_at_pauses(speaker, words, thresholds.pause_ms)
    pieces = [piece for stretch in stretches for piece in _peel(stretch, thresholds.onset_ms)]
    next_talk_ms = float("inf")
    for piece in reversed(pieces):
        piece.next_talk_ms = next_talk_ms
        if piece.sort is None:
            next_talk_ms = piece.stretch.start_ms
    return pieces


def _peel(stretch: Stretch, onset_ms: int) -> Iterator[Piece]:
    """Separates drawn-out responses from each other, and a drawn-out "mhm" from the talk that it runs into."""
    words, first = stretch.words, 0
    sort = response_sort(words)
    for index in range(1, len(words)):
        if not sort and words[index - 1].spoken not in CONTINUERS:
            break
        if words[index].start_ms - words[index - 1].start_ms >= onset_ms:
            yield Piece(Stretch.of(stretch.speaker, words[first:index]), response_sort(words[first:index]))
            first = index
    if first:
        yield Piece(Stretch.of(stretch.speaker, words[first:]), response_sort(words[first:]))
    else:
        yield Piece(stretch, sort)
