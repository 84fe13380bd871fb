"""Finds scripts that say much the same, without comparing every pair."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from turnloom.synth.scripts import Speech, plain_words

_HASHES = 64
_BAND = 3
_ALIKE = 0.5
"""The share of their word triples that two near-duplicates have in common."""
_MULTIPLIERS = np.random.default_rng(0).integers(1 << 63, size=(_HASHES, 1), dtype=np.uint64) * np.uint64(
    2
) + np.uint64(1)

Signature = NDArray[np.uint32]


def signature(turns: Sequence[Speech]) -> Signature:
    """MinHash of the word triples. Names are left out, so that a change of cast hides nothing."""
    names = {turn.speaker.lower() for turn in turns}
    words = [word for turn in turns for word in plain_words(turn.text) if word not in names]
    triples = [zlib.crc32(" ".join(words[n : n + 3]).encode()) for n in range(max(len(words) - 2, 1))]
    return (_MULTIPLIERS * np.array(triples, np.uint64) >> np.uint64(32)).min(axis=1).astype(np.uint32)


class Seen:
    """The scripts accepted so far."""

    def __init__(self) -> None:
        self._bands: dict[bytes, list[tuple[str, Signature]]] = defaultdict(list)

    def add(self, stem: str, own: Signature) -> str | None:
        """Accepts the script, or else names the one that it repeats. A contrast pair is meant to be alike."""
        bands = [bytes([n]) + own[n : n + _BAND].tobytes() for n in range(0, _HASHES - _BAND + 1, _BAND)]
        for band in bands:
            for name, other in self._bands.get(band, ()):
                if name != stem and np.mean(own == other) >= _ALIKE:
                    return name
        entry = stem, own
        for band in bands:
            self._bands[band].append(entry)
        return None
