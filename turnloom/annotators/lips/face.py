"""One face in one picture, and how its landmarks move to the next."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from turnloom.annotators.lips.geometry import MOUTH, Points, View, centre_of, fit_scale
from turnloom.annotators.lips.looks import Look, thumbnail
from turnloom.media.video import Grey, Picture
from turnloom.models.faces import Box, load_faces

CHIP_SIZE = 128
CHIP_BOX = Box(complex(CHIP_SIZE / 2, CHIP_SIZE / 2), 88)
"""Where the face lies in a chip: a small upright image, which is all that the models see of a tracked face."""

# The HOG detector's usual box, which the landmark model expects, from the landmarks' spread and centre.
_BOX_PER_SPREAD = 2.86
_BOX_RISE = 0.035

_STARTING_SIZES = (1.0, 0.88, 0.77)
_MOST_REFITS = 3
_SETTLED_PIXELS = 1.5

_RIGID = [27, 33, 36, 39, 42, 45]
_LIPS = [48, 51, 54, 57]
_FLOW = {"winSize": (16, 16), "maxLevel": 2, "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)}


def chip_view(points: Points) -> View:
    """The chip that these landmarks lie upright in."""
    centre = complex(points.mean())
    size = _BOX_PER_SPREAD * float(points.std())
    across = complex((points[42:48] - points[36:42]).sum()) or 1
    across /= abs(across)
    return View.around(centre - 1j * across * size * _BOX_RISE, across * size / CHIP_BOX.size, CHIP_SIZE, CHIP_SIZE)


@dataclass(frozen=True)
class Face:
    """`points` are the 68 landmarks in the picture, and `chip` is `view` of it."""

    points: Points
    view: View
    chip: Grey

    @classmethod
    def measured(cls, picture: Picture, view: View) -> "Face":
        chip = view.of(picture)
        return cls(view.to_picture(load_faces().landmarks(chip, CHIP_BOX)), view, chip)

    @classmethod
    def detected(cls, picture: Picture, centre: complex, side: complex) -> "Face":
        """The face in a detector's box, whose top edge runs along `side`.

        The box is coarse, and in too large a box the landmark model takes the chin for the mouth.
        So it starts from the median of several fits, and is then repeated until the chip settles.
        """
        scale = side / CHIP_BOX.size
        starts = (View.around(centre, scale * size, CHIP_SIZE, CHIP_SIZE) for size in _STARTING_SIZES)
        fits = np.array([cls.measured(picture, start).points for start in starts])
        points = np.median(fits.real, axis=0) + 1j * np.median(fits.imag, axis=0)
        for _ in range(_MOST_REFITS):
            face = cls.measured(picture, chip_view(points))
            if np.abs(face.points - points).mean() < _SETTLED_PIXELS * abs(face.view.scale):
                break
            points = face.points
        return face

    @cached_property
    def look(self) -> Look:
        return thumbnail(self.chip[24:104, 24:104], 20)

    @cached_property
    def score(self) -> float:
        """The HOG detector's belief that the chip holds a face, from -1 up."""
        return max((box.score for box in load_faces().detect(self.chip, -1) if _central(box)), default=-1.0)

    def convinces_cnn(self) -> bool:
        return bool(load_faces().detect_turned(self.chip[16:-16, 16:-16]))

    def flowed(self, picture: Picture) -> "Face":
        """The face in the next picture by optical flow: the head moves as a whole, and the mouth on it."""
        chip = self.view.of(picture)
        before = self.points[_RIGID + _LIPS]
        start = self.view.from_picture(before).astype(np.complex64).view(np.float32).reshape(-1, 2)
        end = cv2.calcOpticalFlowPyrLK(self.chip, chip, start, None, **_FLOW)[0]
        after = self.view.to_picture(end.view(np.complex64).ravel().astype(np.complex128))
        n = len(_RIGID)
        points = (self.points - centre_of(before[:n])) * fit_scale(before[:n], after[:n]) + centre_of(after[:n])
        points[MOUTH] += centre_of(after[n:] - points[_LIPS])
        return Face(points, self.view, chip)


def _central(box: Box) -> bool:
    return abs(box.centre - CHIP_BOX.centre) < CHIP_BOX.size / 3
