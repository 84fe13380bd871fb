"""Noticing that something, such as a hand, covers the mouth. The detectors still see a face then."""

from collections import deque

import cv2
import numpy as np

from turnloom.annotators.lips.looks import Gallery, Look, normalise, thumbnail
from turnloom.media.video import Grey

# Correlations of the crop's edges with those of the same mouth in earlier frames.
_FAMILIAR = 0.65
_UNMOVED = 0.8
_NOTHING_NEW = 0.9
# The same for its coarse shading, which speech changes less than a hand does.
_SHADING_TO_STAY = 0.52
_SHADING_TO_RETURN = 0.7

# The share of edges that run across, as those of lips do. Mouths have about 0.7, and upright fingers 0.35.
_LEAST_ACROSS_EVER = 0.42
_LEAST_ACROSS = 0.5
_SYMMETRIC = 0.7
_NEW_LOOK_FRAMES = 40


def _edges(crop: Grey) -> Look:
    small = cv2.pyrDown(cv2.pyrDown(crop))
    return normalise(np.array(cv2.spatialGradient(small))[:, 2:20, 4:20])


def _shading(crop: Grey) -> Look:
    return thumbnail(crop[8:88, 8:88], 10)


def _shape(crop: Grey) -> tuple[float, float]:
    """The share of the edges at the lips that run across, and how alike the left and right are."""
    upright, across = cv2.spatialGradient(cv2.pyrDown(crop))
    strengths = [float(np.abs(edges[18:30, 12:36]).mean()) for edges in (across, upright)]
    middle = across[8:40, 8:40]
    return strengths[0] / (sum(strengths) + 1), float(normalise(middle) @ normalise(middle[:, ::-1]))


class CoverWatch:
    """A mouth changes little from frame to frame, and returns to shapes it has had. A hand is like none of them."""

    def __init__(self) -> None:
        self._edges = Gallery(48)
        self._shadings = Gallery(48)
        self._lately_added: deque[bool] = deque(maxlen=6)
        self._last: Look | None = None
        self._covered = False
        self._frames_like_lips = 0

    def shows_mouth(self, crop: Grey) -> bool:
        """Judge the next crop of the followed face."""
        edges = _edges(crop)
        likeness = self._edges.likeness(edges)
        self._covered = likeness < _NOTHING_NEW and not self._is_mouth(crop, likeness)
        if self._covered:
            # The frames just before may already hold the edge of the hand.
            for gallery in (self._edges, self._shadings):
                gallery.forget(sum(self._lately_added))
            self._lately_added.clear()
            return False
        self._lately_added.append(likeness < _NOTHING_NEW and self._last is not None)
        self._last = edges
        self._frames_like_lips = 0
        if likeness < _NOTHING_NEW:
            self._edges.add(edges)
            self._shadings.add(_shading(crop))
        return True

    def shows_same_mouth(self, crop: Grey) -> bool:
        """Whether the mouth is still in a crop taken where it last was."""
        return self._last is not None and float(self._last @ _edges(crop)) >= _UNMOVED

    def _is_mouth(self, crop: Grey, likeness: float) -> bool:
        """Whether a crop with something new in it is still a mouth: in a new shape, or from a new camera."""
        across, symmetry = _shape(crop)
        if self._last is None or likeness >= _FAMILIAR:
            return across > _LEAST_ACROSS_EVER
        if across < _LEAST_ACROSS:
            self._frames_like_lips = 0
            return False
        self._frames_like_lips += 1
        shading = self._shadings.likeness(_shading(crop))
        return (
            shading > (_SHADING_TO_RETURN if self._covered else _SHADING_TO_STAY)
            or symmetry > _SYMMETRIC
            or self._frames_like_lips > _NEW_LOOK_FRAMES
        )
