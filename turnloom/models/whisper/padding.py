"""A summary that stands in for the silence that fills a window, so that the encoder's cost follows the sound's length.

The silence cannot simply be cut off. The encoder turns a few of its steps into sinks for attention, and without them
Whisper loops or writes nonsense. So the silence of one fixed window is clustered at each stage of the encoder, outliers
first, and attention weighs each cluster by its size.

This serves English only. The large models keep the language in the silence too, so under this summary they take any
speech for English.
"""

import numpy as np

from turnloom.models.whisper.checkpoint import Floats
from turnloom.models.whisper.features import WINDOW_STEPS

N_CLUSTERS = 48

_NEAR_STEPS = 10


def with_positions(steps: Floats, positions: Floats, whole: bool = False) -> Floats:
    """The encoder's input from the convolutions' output: the sound and a little silence, or else the whole window."""
    if len(steps) == WINDOW_STEPS:
        return steps + positions
    n_steps = len(steps) + _NEAR_STEPS
    if whole or n_steps + N_CLUSTERS >= WINDOW_STEPS:
        n_steps = WINDOW_STEPS
    # The last step has seen the convolutions' own padding; the one before it is plain silence.
    return steps[np.minimum(np.arange(n_steps), len(steps) - 2)] + positions[:n_steps]


def summarise(silence: Floats) -> Floats:
    """A row per cluster: its mean, then its share of the steps. Each centre is the step farthest from those before."""
    distances = np.square(silence - np.median(silence, 0)).sum(1)
    owners = np.zeros(len(silence), np.int64)
    for cluster in range(N_CLUSTERS):
        new = np.square(silence - silence[distances.argmax()]).sum(1)
        owners[new < distances] = cluster
        distances = np.minimum(distances, new) if cluster else new
    members = [owners == cluster for cluster in np.unique(owners)]
    return np.array([[*silence[member].mean(0), member.mean()] for member in members], np.float32)


def padded(steps: Floats, summary: Floats) -> tuple[Floats, Floats]:
    """A stage's inputs: vectors, and the logarithm of how many steps each stands for, as (1, 1, 1, vectors)."""
    n_missing = WINDOW_STEPS - len(steps)
    clusters = summary if n_missing else summary[:0]
    sizes = np.concatenate([np.ones(len(steps), np.float32), np.maximum(clusters[:, -1] * n_missing, 1)])
    return np.concatenate([steps, clusters[:, :-1]]), np.log(sizes)[None, None, None]
