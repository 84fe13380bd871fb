"""Noticing that something, such as a hand, covers the mouth. The detectors still see a face then."""

import cv2
import numpy as np

from turnloom.annotators.lips.looks import Gallery, Look, normalise
from turnloom.media.video import Grey

# Correlations of the crop's edges with those of the same mouth in earlier frames.
_COVERED = 0.5
_UNCOVERED = 0.65
_UNMOVED = 0.8
_NOTHING_NEW = 0.9

# The share of edges that run across, as those of lips do. Mouths have about 0.7, and upright fingers 0.35.
_NOT_LIPS = 0.42
_LIKE_LIPS = 0.55
_SYMMETRIC = 0.65
_NEW_LOOK_FRAMES = 40


def _edges(crop: Grey) -> Look:
    small = cv2.pyrDown(cv2.pyrDown(crop))
    return normalise(np.stack(cv2.spatialGradient(small))[:, 2:20, 4:20])


def _shape(crop: Grey) -> tuple[float, float]:
    """The share of the edges at the lips that run across, and how alike the left and right are."""
    upright, across = cv2.spatialGradient(cv2.pyrDown(crop))
    strengths = [float(np.abs(edges[18:30, 12:36]).mean()) for edges in (across, upright)]
    middle = across[8:40, 8:40]
    return strengths[0] / (sum(strengths) + 1), float(normalise(middle) @ normalise(middle[:, ::-1]))


class CoverWatch:
    """A mouth changes little from frame to frame, and returns to shapes it has had. A hand is like none of them."""

    def __init__(self) -> None:
        self._seen = Gallery(48)
        self._last: Look | None = None
        self._covered = True
        self._frames_like_lips = 0

    def shows_mouth(self, crop: Grey) -> bool:
        """Judge the next crop of the followed face."""
        edges = _edges(crop)
        known = self._seen.likeness(edges)
        likeness = max(known, self._likeness_to_last(edges))
        self._covered = likeness < (_UNCOVERED if self._covered else _COVERED) and not self._is_new_look(crop)
        if not self._covered:
            self._last = edges
            self._frames_like_lips = 0
            if known < _NOTHING_NEW:
                self._seen.add(edges)
        return not self._covered

    def shows_same_mouth(self, crop: Grey) -> bool:
        """Whether the mouth is still in a crop taken where it last was."""
        return self._likeness_to_last(_edges(crop)) >= _UNMOVED

    def _likeness_to_last(self, edges: Look) -> float:
        return 0.0 if self._last is None else float(self._last @ edges)

    def _is_new_look(self, crop: Grey) -> bool:
        """Whether an unfamiliar crop is a mouth after all, as after a change of camera or light."""
        across, symmetry = _shape(crop)
        if not self._seen:
            return across > _NOT_LIPS
        if across < _LIKE_LIPS:
            self._frames_like_lips = 0
            return False
        self._frames_like_lips += 1
        return symmetry > _SYMMETRIC or self._frames_like_lips > _NEW_LOOK_FRAMES
