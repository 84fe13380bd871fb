"""Any audio or video file to 16 kHz tracks, with every sample at its presentation time."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import av
import desphere
import numpy as np
import soxr
from numpy.typing import NDArray

from turnloom.media.waveform import Waveform
from turnloom.schemas.clock import SAMPLE_RATE, SAMPLES_PER_MS
from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Source
from turnloom.storage import watchdog
from turnloom.storage.sources import local_path

MAX_HOURS = 24
Planes = NDArray[np.float32]
"""Audio of shape (channels, samples) at the file's own rate."""

_BLOCK_SAMPLES = 1 << 17
_JITTER_S = 0.02  # Containers round timestamps; a larger jump is a real gap.
_SHORTFALL_S = 0.5
_ESTIMATED_LENGTH = {"mp3", "aac", "ac3", "mpeg", "mpegts", "asf", "avi"}
_UNKNOWN_WAV_SIZE = 0x7FFF0000  # Programs that write to a pipe leave a huge placeholder.


def _sphere_to_wav(path: Path, source: Source) -> io.BytesIO:
    """FFmpeg cannot decode Fisher's mu-law shorten coding."""
    header, payload = desphere.read_sphere(path)
    wav = io.BytesIO()
    desphere.transcode(header, payload, wav)
    if wav.tell() < header.sample_count * header.channel_count * header.sample_n_bytes:
        raise BadInput("truncated_file", f"{source}: holds fewer than the {header.sample_count} samples it declares")
    wav.seek(0)
    return wav


def _playable(path: Path, source: Source) -> str | io.BytesIO:
    if source.size == 0:
        raise BadInput("empty_file", f"{source}: the file is empty")
    with path.open("rb") as file:
        head = file.read(8)
    if head.startswith(b"NIST_1A"):
        return _sphere_to_wav(path, source)
    declared = int.from_bytes(head[4:], "little")
    # FFmpeg reads a cut-off WAV as a shorter one. Some writers overstate the size by a header.
    if head.startswith(b"RIFF") and source.size + 64 < declared < _UNKNOWN_WAV_SIZE:
        raise BadInput("truncated_file", f"{source}: has {source.size} of the {declared + 8} bytes it declares")
    return str(path)


def _silence(channels: int, samples: int) -> Iterator[Planes]:
    for start in range(0, samples, _BLOCK_SAMPLES):
        yield np.zeros((channels, min(_BLOCK_SAMPLES, samples - start)), np.float32)


def _timed_frames(stream: av.AudioStream, container: av.container.InputContainer, source: Source) -> Iterator[Planes]:
    """Frames from the container's start time on. Gaps become silence, so nothing after them moves."""
    rate = stream.rate
    origin = (container.start_time or 0) / av.time_base
    to_float = av.AudioResampler("fltp", rate=rate)
    position = 0
    known = container.format.name not in _ESTIMATED_LENGTH
    declared = float(stream.duration * stream.time_base) if known and stream.duration and stream.time_base else 0
    for frame in container.decode(stream):
        jump = 0 if frame.time is None else round((frame.time - origin) * rate) - position
        if position and abs(jump) < _JITTER_S * rate:
            jump = 0
        if max(declared, (position + jump) / rate) > MAX_HOURS * 3600:
            raise BadInput("too_long", f"{source}: runs past the limit of {MAX_HOURS} hours")
        for converted in to_float.resample(frame):
            planes = np.asarray(converted.to_ndarray()[:, max(-jump, 0) :], np.float32)
            yield from _silence(len(planes), jump)
            yield planes
            position += max(jump, 0) + planes.shape[1]
            jump = 0
    if position == 0:
        raise BadInput("empty_file", f"{source}: holds no samples")
    if position / rate < declared - _SHORTFALL_S:
        raise BadInput("truncated_file", f"{source}: ends at {position / rate:.1f} s of {declared:.1f} s")


def _blocks(frames: Iterable[Planes]) -> Iterator[Planes]:
    held: list[Planes] = []
    size = 0
    for frame in frames:
        held.append(frame)
        size += frame.shape[1]
        if size >= _BLOCK_SAMPLES:
            yield np.nan_to_num(np.concatenate(held, axis=1), copy=False)
            held, size = [], 0
            watchdog.progress()
    if held:
        yield np.nan_to_num(np.concatenate(held, axis=1), copy=False)


@contextmanager
def _open(source: Source) -> Iterator[tuple[int, Iterator[Planes]]]:
    """The sample rate, and the audio in blocks."""
    try:
        with local_path(source) as path, av.open(_playable(path, source), "r", metadata_errors="replace") as container:
            if not container.streams.audio:
                raise BadInput("no_audio", f"{source}: has no audio stream")
            stream = container.streams.audio[0]
            if stream.codec_context is None or not stream.rate:
                raise BadInput("corrupt_file", f"{source}: its audio is in no format that can be decoded")
            yield stream.rate, _blocks(_timed_frames(stream, container, source))
    except (av.FFmpegError, desphere.DesphereError) as error:
        cause = getattr(error, "strerror", None) or error
        raise BadInput("corrupt_file", f"{source}: its audio cannot be decoded ({cause})") from error


class _Pick:
    """One channel on its way to a waveform."""

    def __init__(self, channel: int | None, offset_ms: int, rate: int) -> None:
        self.channel = channel
        self.waveform = Waveform()
        self._resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1) if rate != SAMPLE_RATE else None
        self._skip = max(-offset_ms, 0) * SAMPLES_PER_MS
        for block in _silence(1, offset_ms * SAMPLES_PER_MS):
            self.waveform.append(block[0])

    def add(self, samples: NDArray[np.float32], last: bool = False) -> None:
        if self._resampler:
            samples = self._resampler.resample_chunk(samples, last)
        self.waveform.append(samples[self._skip :])
        self._skip = max(self._skip - len(samples), 0)


def decode_audio(source: Source, picks: Sequence[tuple[int | None, int]]) -> list[Waveform]:
    """A waveform for each (channel, offset_ms), from one pass over the file. Channel None is the mean of all."""
    if any(abs(offset_ms) > MAX_HOURS * 3_600_000 for _, offset_ms in picks):
        raise BadInput("too_long", f"{source}: its offset is past the limit of {MAX_HOURS} hours")
    with _open(source) as (rate, blocks):
        outputs = [_Pick(channel, offset_ms, rate) for channel, offset_ms in picks]
        for block in blocks:
            for pick in outputs:
                if pick.channel is not None and pick.channel >= len(block):
                    detail = f"{source}: has {len(block)} channel(s), so no channel {pick.channel} (counted from 0)"
                    raise BadInput("missing_channel", detail)
                pick.add(block.mean(axis=0) if pick.channel is None else block[pick.channel])
    for pick in outputs:
        pick.add(np.zeros(0, np.float32), last=True)
    return [pick.waveform for pick in outputs]


def _levels_db(source: Source) -> NDArray[np.float64]:
    """Each channel's level in steps of about 100 ms."""
    with _open(source) as (rate, blocks):
        steps = (np.array_split(block, max(10 * block.shape[1] // rate, 1), axis=1) for block in blocks)
        power = [step.var(axis=1) for block in steps for step in block]
    return 10 * np.log10(np.array(power, np.float64).T + 1e-10)


def _sustained_peak(levels: NDArray[np.float64]) -> float:
    """The third highest level: a click does not reach it."""
    return float(np.sort(levels)[-3:][0])


def _same_voice(first: NDArray[np.float64], second: NDArray[np.float64]) -> bool:
    """Two microphones on one voice keep their balance. With two voices it swings with whoever speaks."""
    lead = _sustained_peak((first - second)[first >= _sustained_peak(first) - 12])
    lag = _sustained_peak((second - first)[second >= _sustained_peak(second) - 12])
    return lead + lag < 12


def distinct_channels(source: Source) -> list[int | None]:
    """A channel for each voice. [None], the mean of all, where every channel carries the same one."""
    levels = _levels_db(source)
    peaks = [_sustained_peak(channel) for channel in levels]
    live = [c for c, peak in enumerate(peaks) if peak > -70 and peak > np.percentile(levels[c], 10) + 6]
    kept: list[int] = []
    for channel in sorted(live, key=lambda c: -peaks[c]):
        if not any(_same_voice(levels[channel], levels[other]) for other in kept):
            kept.append(channel)
    if not kept or (len(kept) == 1 and len(live) == len(levels)):
        return [None]
    return [*sorted(kept)]
