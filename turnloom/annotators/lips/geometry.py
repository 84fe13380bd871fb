"""Where a face and its mouth are. A point is the complex number x + iy, so a similarity is `scale * z + shift`."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from turnloom.media.lips import LIP_SIZE
from turnloom.media.video import Grey, Picture

Points = NDArray[np.complex128]

STABLE = [33, 36, 39, 42, 45]
"""The base of the nose and the corners of the eyes, among the 68 landmarks."""
MOUTH = slice(48, 68)
MEAN_FACE = np.array([128.87 + 137.30j, 92.52 + 94.37j, 112.77 + 94.94j, 145.53 + 94.53j, 166.68 + 93.57j])
"""The stable points on AV-HuBERT's 256x256 canvas."""


@dataclass(frozen=True, slots=True)
class View:
    """A turned and scaled rectangle of the picture: its pixel z shows the picture at `scale * z + shift`."""

    scale: complex
    shift: complex
    width: int
    height: int

    @classmethod
    def around(cls, centre: complex, scale: complex, width: int, height: int) -> "View":
        return cls(scale, centre - scale * complex(width / 2, height / 2), width, height)

    @property
    def centre(self) -> complex:
        return self.scale * complex(self.width / 2, self.height / 2) + self.shift

    def to_picture(self, points: Points) -> Points:
        return self.scale * points + self.shift

    def from_picture(self, points: Points) -> Points:
        return (points - self.shift) / self.scale

    def of(self, picture: Picture) -> Grey:
        a, b = self.scale, self.shift
        matrix = np.array([[a.real, -a.imag, b.real], [a.imag, a.real, b.imag], [0, 0, 1]])
        return picture.view(matrix, self.width, self.height)


def centre_of(points: Points) -> Points:
    """The mean along the first axis, at a third of the cost of `np.mean` on arrays this small."""
    return np.add.reduce(points) / len(points)


def fit_scale(source: Points, target: Points) -> complex:
    """The turn and scale of the least-squares similarity from `source` to `target`."""
    source = source - centre_of(source)
    return complex(np.vdot(source, target) / np.vdot(source, source))


def mouth_view(stable: Points, mouth: complex) -> View:
    """AV-HuBERT's crop: turned and scaled so that the stable points fit the mean face, and centred on the mouth."""
    return View.around(mouth, 1 / fit_scale(stable, MEAN_FACE), LIP_SIZE, LIP_SIZE)
