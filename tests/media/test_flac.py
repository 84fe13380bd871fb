import io

import av
import numpy as np
import pytest
import soundfile

from turnloom.media.flac import encode_blocks, flac_file
from turnloom.media.waveform import Waveform


@pytest.fixture(scope="module")
def recording():
    time = np.arange(16_000 * 45 + 123)
    noise = np.random.default_rng(0).normal(0, 0.02, len(time))
    waveform = Waveform((0.5 * np.sin(time / 9) + noise).astype(np.float32))
    return waveform, list(encode_blocks(waveform))


@pytest.mark.parametrize(("start", "n_frames"), [(0, 5), (25, 1000), (1100, 50), (0, 11_000)])
def test_a_cut_is_the_same_samples_then_silence(recording, start, n_frames):
    waveform, blocks = recording
    flac = flac_file(blocks[start // 5 :], n_frames)
    expected = waveform.pcm(40 * start, 40 * (start + n_frames))

    samples, rate = soundfile.read(io.BytesIO(flac), dtype="int16")
    assert rate == 16_000
    np.testing.assert_array_equal(samples, expected)
    with av.open(io.BytesIO(flac), options={"err_detect": "crccheck+explode"}) as container:
        frames = list(container.decode(audio=0))
    assert frames[0].pts == 0
    np.testing.assert_array_equal(np.concatenate([frame.to_ndarray()[0] for frame in frames]), expected)


def test_a_cut_can_be_sought_in(recording):
    waveform, blocks = recording
    samples, _ = soundfile.read(io.BytesIO(flac_file(blocks[5:], 1000)), start=480_000, frames=1600, dtype="int16")
    np.testing.assert_array_equal(samples, waveform.pcm(31_000, 31_100))
