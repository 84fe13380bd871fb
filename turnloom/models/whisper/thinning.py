"""Fewer vectors for the encoder to work on. Attention weighs each by the number of steps it stands for."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from turnloom.models.whisper.checkpoint import Floats
from turnloom.models.whisper.features import WINDOW_STEPS

_PADDING_STRIDE = 32
_NEAR_STEPS = 10


@dataclass
class Vectors:
    values: Floats
    sizes: NDArray[np.int64]
    """How many consecutive steps each stands for. They add up to a window."""

    @property
    def log_sizes(self) -> Floats:
        return np.log(self.sizes, dtype=np.float32)


def with_padding(steps: Floats, positions: Floats) -> Vectors:
    """A whole window from the convolutions' output for its start.

    Whisper repeats itself and invents text when the silence that fills a window is cut off, so a sample of it stays.
    """
    near = min(len(steps) + _NEAR_STEPS, WINDOW_STEPS)
    starts = np.r_[0:near, near:WINDOW_STEPS:_PADDING_STRIDE]
    sizes = np.diff(starts, append=WINDOW_STEPS)
    places = starts + sizes // 2
    # The last step has seen the convolutions' own padding; the one before it is plain silence.
    sources = places if len(steps) == WINDOW_STEPS else np.minimum(places, len(steps) - 2)
    return Vectors(steps[sources] + positions[places], sizes)


def merged(vectors: Vectors, n_steps: int, share: float) -> Vectors:
    """Averages the most alike pairs of neighbours until `share` of those in the first `n_steps` are gone."""
    values, sizes = vectors.values, vectors.sizes
    n_sound = int(np.searchsorted(np.cumsum(sizes), n_steps, "right"))
    centred = values[:n_sound] - np.median(values[:n_sound:8], 0)
    distances = np.square(np.diff(centred, axis=0)).sum(1) / (1 / sizes[: n_sound - 1] + 1 / sizes[1:n_sound])
    taken = np.zeros(len(sizes), bool)
    seconds: list[int] = []
    for first in np.argsort(distances, kind="stable").tolist():
        if len(seconds) >= share * n_sound:
            break
        if not (taken[first] or taken[first + 1]):
            taken[first : first + 2] = True
            seconds.append(first + 1)
    gone = np.array(seconds, np.int64)
    values, sizes = values.copy(), sizes.copy()
    sizes[gone - 1] += sizes[gone]
    values[gone - 1] += (values[gone] - values[gone - 1]) * (sizes[gone] / sizes[gone - 1])[:, None]
    return Vectors(np.delete(values, gone, 0), np.delete(sizes, gone))
