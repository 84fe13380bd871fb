"""The frame clock. Time is integer milliseconds, because `ceil(0.28 * 25)` is 8 in floats."""

SAMPLE_RATE = 16_000
SAMPLES_PER_MS = 16
FRAME_RATE = 25
FRAME_MS = 40
FRAME_SAMPLES = 640
BLOCK_FRAMES = 25
"""Cached audio and lips can be cut without re-encoding at multiples of this many frames."""


def frame_floor(ms: int) -> int:
    return ms // FRAME_MS


def frame_ceil(ms: int) -> int:
    return -(-ms // FRAME_MS)


def to_ms(seconds: float) -> int:
    """The nearest millisecond."""
    return round(seconds * 1000)
