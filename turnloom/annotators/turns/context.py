"""The default rules: who holds the floor, given what each stretch does in its context."""

from collections.abc import Mapping, Sequence

from turnloom.annotators.turns.english import ends_in_question
from turnloom.annotators.turns.responses import Choices, Piece, find_roles
from turnloom.annotators.turns.stretches import INTERRUPTION_MS, PAUSE_MS, Stretch, floor_kind, order
from turnloom.schemas.labels import Turn, TurnKind, Word

_RESUME_MS = 1000
_DEFAULTS = Choices()


def label(words: Mapping[str, Sequence[Word]], choices: Choices = _DEFAULTS) -> list[Turn]:
    pieces = _join(find_roles(words, choices))
    labelled: list[tuple[Stretch, TurnKind, str | None]] = []
    floor: Stretch | None = None
    for piece, following in zip(pieces, _next_talk(pieces), strict=True):
        own = piece.stretch
        if floor and floor.speaker == own.speaker:
            floor.extend(own)
        elif floor and piece.role == "backchannel":
            labelled.append((own, "backchannel", floor.speaker))
        elif floor and _fails_to_take(piece, floor, following):
            labelled.append((own, "overlap", floor.speaker))
        elif following and not floor and _loses_tie(own, following):
            labelled.append((own, "overlap", following.speaker))
        else:
            labelled.append((own, floor_kind(own.start_ms, floor), floor.speaker if floor else None))
            floor = own
    return [stretch.turn(kind, partner) for stretch, kind, partner in labelled]


def _join(pieces: Sequence[Piece]) -> list[Piece]:
    """Joins a speaker's pieces across short pauses. Backchannels stay apart, and so end the piece before them."""
    joined: list[Piece] = []
    latest: dict[str, Piece] = {}
    for piece in pieces:
        own = piece.stretch
        last = latest.get(own.speaker)
        if last and "backchannel" not in (last.role, piece.role) and own.start_ms - last.stretch.end_ms < PAUSE_MS:
            last.stretch.extend(own)
            last.role = "talk" if piece.role == "talk" else last.role
        else:
            joined.append(piece)
            latest[own.speaker] = piece
    return sorted(joined, key=lambda piece: order(piece.stretch))


def _next_talk(pieces: Sequence[Piece]) -> list[Stretch | None]:
    following: list[Stretch | None] = [None]
    for piece in reversed(pieces):
        following.append(piece.stretch if piece.role == "talk" else following[-1])
    return following[-2::-1]


def _fails_to_take(piece: Piece, floor: Stretch, following: Stretch | None) -> bool:
    own = piece.stretch
    if own.end_ms <= floor.end_ms:
        return True
    if following is None or following.speaker == own.speaker:
        return False
    if _loses_tie(own, following):
        return True
    if following.speaker != floor.speaker:
        return False
    # It barely outlasted a breath in the holder's talk.
    drowned = floor.end_ms - own.start_ms > INTERRUPTION_MS and own.end_ms - floor.end_ms < PAUSE_MS
    resumed = following.start_ms - floor.end_ms < _RESUME_MS
    return piece.role == "aside" or (drowned and resumed and not ends_in_question(floor.words))


def _loses_tie(own: Stretch, rival: Stretch) -> bool:
    """Neither of two people who start together has heard the other. The one who goes on has the floor."""
    together = rival.start_ms - own.start_ms <= INTERRUPTION_MS and rival.start_ms < own.end_ms
    return together and rival.end_ms > own.end_ms and rival.speaker != own.speaker
