"""The context rules' first pass: which stretches are backchannels, and which cannot take the floor."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Literal, NamedTuple

from turnloom.annotators.turns.english import CONTINUERS, Sort, ends_in_question, response_sort
from turnloom.annotators.turns.stretches import INTERRUPTION_MS, PAUSE_MS, Stretch, order, split_at_pauses
from turnloom.schemas.labels import Word

Role = Literal["talk", "aside", "backchannel"]
"""An aside, such as a lone "um", takes the floor only if its holder leaves it."""


class Choices(NamedTuple):
    """What was chosen on labelled meetings. The benchmark cross-validates the choice."""

    pause_ms: int = 200
    """A pause this long sets a response apart from the speaker's other words."""
    drawn_out_ms: int = 800
    """A "mhm" that starts this long before the talk that it runs into is set apart too."""
    opening_ms: int = 1000
    """A response in a gap opens its speaker's turn if their talk follows within this."""
    asides_in_meetings: tuple[Sort, ...] = ("reaction", "verdict")
    """With several listeners, these are contributions as often as they are backchannels."""


_EARLY_ANSWER_MS = 1000


@dataclass(slots=True)
class Piece:
    """A stretch that is all response (`sort` says which) or is not, and when its speaker's next talk starts."""

    stretch: Stretch
    sort: Sort | None
    next_talk_ms: float = float("inf")
    role: Role = "talk"


def find_roles(words: Mapping[str, Sequence[Word]], choices: Choices) -> list[Piece]:
    """Every speaker's pieces, by start."""
    pieces = [piece for speaker, own in words.items() for piece in _pieces(speaker, own, choices)]
    pieces.sort(key=lambda piece: order(piece.stretch))
    asides = {"hesitation", *(choices.asides_in_meetings if sum(map(bool, words.values())) > 2 else ())}
    talk_ends: dict[str, int] = {}
    # The talk that ends last, with what its speaker said before. A bare answer does not
    # replace it, so that the question stays open for the other listeners.
    heard: Stretch | None = None
    for piece in pieces:
        own = piece.stretch
        if piece.sort and heard and own.start_ms - talk_ends.get(own.speaker, -PAUSE_MS) >= PAUSE_MS:
            piece.role = _role(piece, heard, asides, choices)
            continue
        talk_ends[own.speaker] = own.end_ms
        if heard and heard.speaker == own.speaker:
            heard.extend(own)
        elif not heard or own.end_ms > heard.end_ms:
            heard = Stretch.of(own.speaker, own.words)
    return pieces


def _role(piece: Piece, heard: Stretch, asides: Set[str], choices: Choices) -> Role:
    own, sort = piece.stretch, piece.sort
    if heard.speaker == own.speaker:  # It can only be a response to a bare answer.
        return "backchannel" if sort == "continuer" else "aside"
    lead_ms = heard.end_ms - own.start_ms
    under_speech = lead_ms > INTERRUPTION_MS
    may_answer = sort != "hesitation" and lead_ms <= (INTERRUPTION_MS if sort == "continuer" else _EARLY_ANSWER_MS)
    if may_answer and ends_in_question(heard.words):
        return "talk"
    if sort == "yes" and lead_ms <= -INTERRUPTION_MS:  # Mostly the answer to a question that the words do not show.
        return "talk"
    asks = sort == "acknowledgement" and own.words[-1].word.endswith("?")
    if sort in asides or asks or (sort in ("yes", "verdict") and not under_speech):
        return "aside"
    floor_is_free = not under_speech if sort == "continuer" else heard.end_ms <= own.end_ms + INTERRUPTION_MS
    return "aside" if floor_is_free and piece.next_talk_ms - own.end_ms < choices.opening_ms else "backchannel"


def _pieces(speaker: str, words: Sequence[Word], choices: Choices) -> list[Piece]:
    stretches = split_at_pauses(speaker, words, choices.pause_ms)
    pieces = [piece for stretch in stretches for piece in _peel(stretch, choices.drawn_out_ms)]
    next_talk_ms = float("inf")
    for piece in reversed(pieces):
        piece.next_talk_ms = next_talk_ms
        if piece.sort is None:
            next_talk_ms = piece.stretch.start_ms
    return pieces


def _peel(stretch: Stretch, drawn_out_ms: int) -> Iterator[Piece]:
    """Separates a drawn-out "mhm" from the talk that it runs into."""
    words = stretch.words
    sort = response_sort(words)
    if sort is None and words[0].spoken in CONTINUERS:
        first = next((index for index, word in enumerate(words) if word.spoken not in CONTINUERS), 0)
        if first and words[first].start_ms - stretch.start_ms >= drawn_out_ms:
            yield Piece(Stretch.of(stretch.speaker, words[:first]), "continuer")
            stretch = Stretch.of(stretch.speaker, words[first:])
    yield Piece(stretch, sort)
