"""The evidence that a word was said, and said within 100 ms of where it was put."""

import numpy as np

from turnloom.models.sphinx.graph import ANY_SPEECH, Doubles
from turnloom.models.sphinx.search import Posteriors

_NEAR_FRAMES = 7
_FLOOR = 1e-3


def weigh_words(found: Posteriors) -> Doubles:
    """(word, feature), for a logistic regression."""
    slots = found.graph.slot_starts
    durations = found.slots.sum(axis=0)[1::2]
    # The last state of a word is the way round it, and the last of a gap ends its stray speech.
    gone_round = found.states[:, slots[2::2] - 1].max(axis=0)
    stray = found.states[:, np.append(slots[1::2], len(found.columns)) - 1].max(axis=0)
    fits = _fits(found)
    spread = _spread(found)
    n_words = len(durations)
    # A transcript of other audio fits badly everywhere, and leaves speech unexplained.
    unexplained = found.states[:, found.graph.senones == ANY_SPEECH].sum()
    others = (gone_round.sum() - gone_round + 0.05) / n_words
    padded = np.pad(gone_round, 1)
    return np.column_stack(
        [
            np.ones(n_words),
            np.log(gone_round + _FLOOR),
            gone_round,
            np.maximum(padded[:-2], padded[2:]),
            others,
            np.log(spread[0::2] + _FLOOR),
            spread[0::2],
            spread[1::2],
            stray[:-1],
            stray[1:],
            fits / durations / 5,
            np.full(n_words, fits.sum() / durations.sum() / 5),
            np.full(n_words, unexplained / (unexplained + durations.sum())),
            np.log(durations / 20),
        ]
    )


def _fits(found: Posteriors) -> Doubles:
    """Each word's expected log likelihood, less that of the best phones."""
    slots = found.graph.slot_starts
    fits = []
    for word, (first, last) in enumerate(zip(slots[1::2], slots[2::2], strict=True)):
        frames = np.flatnonzero(found.slots[:, 2 * word + 1] > 1e-4)
        scores = found.scores[frames][:, found.columns[first:last]]
        fits.append(np.vdot(found.states[frames, first:last], scores))
    return np.array(fits)


def _spread(found: Posteriors) -> Doubles:
    """Each edge's probability of being far from its median."""
    passed = np.pad(found.passed, ((0, 0), (_NEAR_FRAMES + 1,) * 2), constant_values=((0, 0), (0, 1)))
    edges = np.arange(len(passed))
    return np.clip(1 - passed[edges, found.edges + 2 * _NEAR_FRAMES + 1] + passed[edges, found.edges], 0, 1)
