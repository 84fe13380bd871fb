"""Whether a face is that of the person being followed."""

import numpy as np
from numpy.typing import NDArray

from turnloom.annotators.lips.allowance import Allowance
from turnloom.annotators.lips.face import CHIP_BOX, Face
from turnloom.annotators.lips.looks import Gallery
from turnloom.models.faces import load_faces

# Correlations between chips, which settle most cases without the costly recogniser.
_SAME_SHOT = 0.88
_SAME_POSE = 0.78
_SAME_WHILE_TRACKED = 0.6
# The recogniser's distances. Its usual bound is kept for a face that was never out of sight.
_SAME_PERSON = 0.56
_SAME_PERSON_WHILE_TRACKED = 0.6
_SURELY_SAME_PERSON = 0.5
_MOST_DESCRIPTIONS = 8


class Identity:
    """The recogniser runs only once the face has been lost or has changed a great deal."""

    def __init__(self, face: Face) -> None:
        self._first = self._clearest = face
        self._descriptions: list[NDArray[np.float64]] = []
        self._recognised = Gallery(16)
        self._recognised.add(face.look)
        self._tracked = Gallery(32)
        self._tracked.add(face.look)
        self._strangers = Gallery(16)
        self._allowance = Allowance(every=50)

    def returns_as(self, face: Face, frame: int) -> bool:
        """Whether a newly detected face is this person's."""
        if self._tracked.likeness(face.look) >= _SAME_SHOT:
            return True
        if self._strangers.likeness(face.look) >= _SAME_SHOT or not self._allowance.spend(frame, burst=10):
            return False
        return self._recognise(face, _SAME_PERSON)

    def continues_as(self, face: Face, frame: int) -> bool:
        """Whether a tracked face is still this person's, as it is not after a dissolve."""
        if self._recognised.likeness(face.look) < _SAME_WHILE_TRACKED:
            # Half the allowance is kept for finding the person again.
            return not self._allowance.spend(frame, burst=5) or self._recognise(face, _SAME_PERSON_WHILE_TRACKED)
        if self._first.look @ face.look >= _SAME_POSE and face.score > self._clearest.score:
            self._clearest = face
        self._tracked.add(face.look)
        return True

    def _recognise(self, face: Face, bound: float) -> bool:
        describe = load_faces().describe
        if not self._descriptions:
            self._descriptions.append(describe(self._clearest.chip, CHIP_BOX))
        description = describe(face.chip, CHIP_BOX)
        distance = np.linalg.norm(np.array(self._descriptions) - description, axis=1).min()
        if distance > bound:
            self._strangers.add(face.look)
            return False
        if distance < _SURELY_SAME_PERSON and len(self._descriptions) < _MOST_DESCRIPTIONS:
            self._descriptions.append(description)
        self._recognised.add(face.look)
        self._tracked.add(face.look)
        return True
