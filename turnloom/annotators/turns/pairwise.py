"""PairwiseTurnGPT's rules, quirks included."""

from collections.abc import Mapping, Sequence

from turnloom.annotators.turns.stretches import PAUSE_MS, Stretch, floor_kind, order, split_at_pauses
from turnloom.schemas.labels import Turn, TurnKind, Word

# The published list also means to hold "uh" and "oh uh-huh", but missing commas disable both.
_PHRASES = frozenset(
    ["yeah", "mhm", "uh-huh", "right", "oh", "oh yeah", "oh really"]
    + [f"{word} {word}" for word in ("yeah", "mhm", "uh-huh", "right")]
)
_LONGEST_MS = 1000
_SILENCE_MS = 1000


def label(words: Mapping[str, Sequence[Word]]) -> list[Turn]:
    units: list[Stretch] = []
    backchannels: set[int] = set()
    for speaker, own in words.items():
        stretches = split_at_pauses(speaker, own, PAUSE_MS)
        units += stretches
        ends = [0, *(stretch.end_ms for stretch in stretches)]
        # A speaker's last unit is never a backchannel.
        for before, unit, after in zip(ends, stretches, stretches[1:], strict=False):
            if _is_backchannel(unit, unit.start_ms - before, after.start_ms - unit.end_ms):
                backchannels.add(id(unit))
    labelled: list[tuple[Stretch, TurnKind, str | None]] = []
    floor: Stretch | None = None
    former: str | None = None
    for unit in sorted(units, key=order):
        holder = floor.speaker if floor else None
        if id(unit) in backchannels:  # Whoever has the floor: it can be the speaker's own.
            labelled.append((unit, "backchannel", former if holder == unit.speaker else holder))
        elif floor and holder == unit.speaker:
            floor.extend(unit)
        elif floor and unit.end_ms <= floor.end_ms:
            labelled.append((unit, "overlap", holder))
        else:
            labelled.append((unit, floor_kind(unit.start_ms, floor), holder))
            floor, former = unit, holder
    return [unit.turn(kind, partner) for unit, kind, partner in labelled]


def _is_backchannel(unit: Stretch, before_ms: int, after_ms: int) -> bool:
    brief = unit.end_ms - unit.start_ms < _LONGEST_MS and min(before_ms, after_ms) > _SILENCE_MS
    return brief and " ".join(word.spoken for word in unit.words) in _PHRASES
