"""Merges neighbouring vectors that are nearly alike, as in pauses and long vowels, so later layers do less."""

import numpy as np
from numpy.typing import NDArray

from turnloom.models.whisper.checkpoint import Floats

Sizes = NDArray[np.int64]
"""How many consecutive steps each vector stands for."""

_SHARE = 0.25
_LEAST_DEPTH = 32


def merges_before(layer: int, n_layers: int) -> bool:
    """Only the large models have layers enough to gain from it, and only on them has its cost been measured."""
    return n_layers >= _LEAST_DEPTH and layer in (n_layers // 4, n_layers // 2)


def merged(vectors: Floats, sizes: Sizes) -> tuple[Floats, Sizes]:
    """A quarter fewer vectors. The pairs that lose least by being averaged (Ward's distance) go first."""
    distances = np.square(np.diff(vectors, axis=0)).sum(1) / (1 / sizes[:-1] + 1 / sizes[1:])
    taken = np.zeros(len(sizes), bool)
    firsts = []
    for first in np.argsort(distances, kind="stable").tolist():
        if not (taken[first] or taken[first + 1]):
            taken[first : first + 2] = True
            firsts.append(first)
    kept = np.array(firsts[: int(_SHARE * len(sizes))], np.int64)
    gone = kept + 1
    vectors, sizes = vectors.copy(), sizes.copy()
    sizes[kept] += sizes[gone]
    vectors[kept] += (vectors[gone] - vectors[kept]) * (sizes[gone] / sizes[kept])[:, None]
    return np.delete(vectors, gone, 0), np.delete(sizes, gone)
