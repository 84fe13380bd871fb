"""Video on the frame clock: pictures chosen by presentation time, and grey views of them."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import repeat

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.stream import Disposition
from av.video.reformatter import ColorRange
from numpy.typing import NDArray

from turnloom.schemas.clock import FRAME_MS, FRAME_RATE
from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Source
from turnloom.storage.sources import local_path

Grey = NDArray[np.uint8]
Affine = NDArray[np.float64]
"""A 3x3 map of (x, y, 1), where whole numbers are the centres of pixels."""

MAX_PIXELS = 8192 * 8192

_LONGEST_PERIOD = Fraction(1, 5)
"""A picture that stays up for longer than this many seconds is a freeze, whatever the frame rate claims."""
_BYTE_LUMA = frozenset({"yuv420p", "yuv422p", "yuv444p", "yuvj420p", "yuvj422p", "yuvj444p"})
_TO_FULL_RANGE = np.clip(np.round((np.arange(256) - 16) * 255 / 219), 0, 255).astype(np.uint8)


def zoom(x: float, y: float, shift_x: float = 0, shift_y: float = 0) -> Affine:
    return np.array([[x, 0, shift_x], [0, y, shift_y], [0, 0, 1]], np.float64)


@dataclass(frozen=True, eq=False)
class Picture:
    """A decoded frame as a player shows it: upright, with square pixels, in full-range grey.

    The frame is never turned or converted whole: `view` reads only the pixels it needs.
    """

    frame: av.VideoFrame
    pixel_aspect: float = 1.0

    @cached_property
    def _luma(self) -> tuple[Grey, bool]:
        """The stored brightness, and whether its range is limited."""
        frame = self.frame
        if frame.format.name not in _BYTE_LUMA:
            grey = frame.reformat(format="gray", dst_color_range=ColorRange.JPEG, threads=1)
            return np.asarray(grey.to_ndarray(), np.uint8), False
        plane = frame.planes[0]
        rows = np.frombuffer(plane, np.uint8).reshape(frame.height, plane.line_size)
        return rows[:, : frame.width], frame.color_range != ColorRange.JPEG

    @cached_property
    def _layout(self) -> tuple[tuple[float, float], Affine]:
        width, height = self.frame.width * self.pixel_aspect, float(self.frame.height)
        to_stored = zoom(1 / self.pixel_aspect, 1, 0.5 / self.pixel_aspect - 0.5)
        for _ in range(round(self.frame.rotation / 90) % 4):
            to_stored = to_stored @ np.array([[0, -1, width - 1], [1, 0, 0], [0, 0, 1]])
            width, height = height, width
        return (width, height), to_stored

    @property
    def size(self) -> tuple[float, float]:
        """Width and height as shown."""
        return self._layout[0]

    def view(self, to_picture: Affine, width: int, height: int) -> Grey:
        """A contiguous image whose pixel p shows the picture at `to_picture @ p`, and black outside it.

        Detail too fine for the view is filtered out first, so that shrinking does not alias.
        """
        luma, limited = self._luma
        to_stored = self._layout[1] @ to_picture
        (xx, xy, x), (yx, yy, y) = to_stored[:2].tolist()
        step_x, step_y = math.hypot(xx, xy), math.hypot(yx, yy)
        left, right = _reach(x, xx * width, xy * height, step_x, luma.shape[1])
        top, bottom = _reach(y, yx * width, yy * height, step_y, luma.shape[0])
        if left >= right or top >= bottom:
            return np.zeros((height, width), np.uint8)
        part, shrink = _low_pass(luma[top:bottom, left:right], step_x, step_y)
        to_stored[:2, 2] -= left, top
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        image = cv2.warpAffine(part, to_stored[:2] / shrink, (width, height), flags=flags)
        return np.asarray(cv2.LUT(image, _TO_FULL_RANGE) if limited else image, np.uint8)


def _reach(origin: float, across: float, down: float, step: float, limit: int) -> tuple[int, int]:
    """The stored pixels that a view reads along one axis, with room for the filter."""
    margin = 2 * step + 2
    low = origin + min(across, 0) + min(down, 0) - margin
    high = origin + max(across, 0) + max(down, 0) + margin
    return max(0, int(low)), min(limit, int(high))


def _low_pass(image: Grey, step_x: float, step_y: float) -> tuple[Grey, int]:
    """The image made ready for sampling at these steps, and the factor by which it has shrunk."""
    shrink = 1
    while min(step_x, step_y) >= 2 * shrink:
        image = np.asarray(cv2.pyrDown(image), np.uint8)
        shrink *= 2
    sigma_x, sigma_y = (0.5 * math.sqrt(max((step / shrink) ** 2 - 1, 0.01)) for step in (step_x, step_y))
    if max(sigma_x, sigma_y) > 0.3:
        image = np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_x, sigmaY=sigma_y), np.uint8)
    return image, shrink


def _video_stream(container: InputContainer, source: Source) -> av.VideoStream:
    streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
    if not streams:
        raise BadInput("no_video", f"{source}: has no video stream")
    stream = streams[0]
    if stream.codec_context is None:
        raise BadInput("corrupt_video", f"{source}: the video's codec is unknown")
    if stream.width * stream.height > MAX_PIXELS:
        raise BadInput("video_too_large", f"{source}: {stream.width}x{stream.height} is over {MAX_PIXELS} pixels")
    stream.thread_count = 1
    return stream


def _sound_frames(container: InputContainer, stream: av.VideoStream, source: Source) -> Iterator[av.VideoFrame]:
    """Every frame. FFmpeg conceals most damage and stops quietly at an early end, so both are looked for."""
    count = 0
    for packet in container.demux(stream):
        for frame in packet.decode():
            if packet.is_corrupt or frame.is_corrupt:
                raise BadInput("corrupt_video", f"{source}: the video is damaged or cut off at frame {count}")
            count += 1
            yield frame
    if not count:
        raise BadInput("corrupt_video", f"{source}: the video has no frame that can be decoded")
    entries = stream.index_entries
    if len(entries) and entries[-1].pos + entries[-1].size > source.size:
        raise BadInput("truncated_file", f"{source}: the video is cut off after frame {count}")


def _timed(
    container: InputContainer, stream: av.VideoStream, source: Source, max_gap: Fraction
) -> Iterator[tuple[Picture, Fraction, Fraction]]:
    """Each picture with the seconds at which it appears and goes, from the container's start."""
    origin = Fraction(container.start_time or 0, av.time_base)
    period = min(1 / Fraction(stream.guessed_rate or FRAME_RATE), _LONGEST_PERIOD)
    aspect = float(stream.sample_aspect_ratio or 1)
    shown, start = None, -period
    for frame in _sound_frames(container, stream, source):
        time = start + period if frame.pts is None else frame.pts * Fraction(stream.time_base or 0) - origin
        if shown is not None:
            # The extra half period absorbs the rounding of timestamps.
            yield shown, start, min(time, start + period * 3 / 2 + max_gap)
        shown, start = Picture(frame, aspect), time
    if shown is not None:
        yield shown, start, start + period


def _next_frame(seconds: Fraction, offset_ms: int) -> int:
    """The first frame whose middle is after this time in the file."""
    return math.floor((seconds * 1000 + offset_ms) / FRAME_MS + Fraction(1, 2))


def read_pictures(
    source: Source, n_frames: int, offset_ms: int = 0, max_gap_ms: int = 0
) -> Generator[Picture | None, None, None]:
    """For each of `n_frames` frames, the picture on show at its middle, or None if there is none.

    The container's start time lies at `offset_ms` on the clock. Where pictures are missing, the last
    one stands in for up to `max_gap_ms`. Raises BadInput on reaching damage.
    """
    try:
        with local_path(source) as path, av.open(str(path)) as container:
            stream = _video_stream(container, source)
            done = 0
            for picture, start, end in _timed(container, stream, source, Fraction(max_gap_ms, 1000)):
                first, stop = (min(_next_frame(time, offset_ms), n_frames) for time in (start, end))
                yield from repeat(None, first - done)
                yield from repeat(picture, stop - max(first, done))
                done = max(done, first, stop)
                if done == n_frames:
                    return
            yield from repeat(None, n_frames - done)
    except av.FFmpegError as error:
        raise BadInput("corrupt_video", f"{source}: cannot decode the video ({error.strerror})") from error
