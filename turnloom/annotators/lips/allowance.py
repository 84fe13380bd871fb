"""Rationing of costly checks by frame count, never by the clock, so that results repeat."""

from dataclasses import dataclass


@dataclass(slots=True)
class Allowance:
    """Permits something once in `every` frames on average."""

    every: float
    _paid_off: float = 0.0

    def spend(self, frame: int, burst: int = 1) -> bool:
        """Take a turn if one is free. Up to `burst` may be taken at once, which later turns wait for."""
        if self._paid_off > frame + (burst - 1) * self.every:
            return False
        self._paid_off = max(self._paid_off, frame) + self.every
        return True
