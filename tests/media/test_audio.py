from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile

from turnloom.media.audio import decode_audio, distinct_channels
from turnloom.schemas.errors import BadInput
from turnloom.storage.sources import stat


def burst(rate, seconds, *spans, seed=0):
    samples = np.zeros(round(rate * seconds), np.float32)
    for start, end in spans:
        time = np.arange(round(start * rate), round(end * rate))
        samples[time] = 0.3 * np.sin(2 * np.pi * (440 + 100 * seed) * time / rate)
    return samples


def decode(path, channel=None, offset_ms=0):
    waveform = decode_audio(stat(str(path)), [(channel, offset_ms)])[0]
    return waveform.read(0, waveform.duration_ms)


def onsets_ms(samples):
    loud = np.flatnonzero(np.abs(samples) > 0.1)
    return (loud[np.diff(loud, prepend=-10_000) > 1600] / 16).tolist()


def encode(path, codec, samples, times=None, rate=48_000, video_from=None):
    """`times` maps each second of `samples` to its presentation time."""
    with av.open(str(path), "w") as container:
        audio = container.add_stream(codec, rate=rate, layout="mono")
        if video_from is not None:
            video = container.add_stream("mpeg4", rate=25, width=32, height=32)
            for index in range(25):
                frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")
                frame.pts, frame.time_base = 25 * video_from + index, Fraction(1, 25)
                container.mux(video.encode(frame))
            container.mux(video.encode(None))
        for second in range(len(samples) // rate):
            frame = av.AudioFrame.from_ndarray(samples[None, second * rate : (second + 1) * rate], "flt", "mono")
            frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = round((times[second] if times else second) * rate)
            container.mux(audio.encode(frame))
        container.mux(audio.encode(None))


@pytest.mark.parametrize(
    ("name", "rate", "subtype"),
    [
        ("a.wav", 8000, "ULAW"),
        ("a.wav", 48_000, "FLOAT"),
        ("a.wav", 22_050, "PCM_U8"),
        ("a.flac", 44_100, "PCM_24"),
        ("é [1].ogg", 44_100, "VORBIS"),
        ("a.mp3", 44_100, "MPEG_LAYER_III"),
    ],
)
def test_any_format_keeps_its_times(tmp_path, name, rate, subtype):
    soundfile.write(tmp_path / name, burst(rate, 12, (1, 1.5), (11, 11.5)), rate, subtype)
    samples = decode(tmp_path / name)
    assert onsets_ms(samples) == pytest.approx([1000, 11_000], abs=2)
    assert len(samples) == pytest.approx(12 * 16_000, abs=400)


@pytest.mark.parametrize(("name", "codec"), [("a.m4a", "aac"), ("a.opus", "libopus")])
def test_encoder_delay_is_removed(tmp_path, name, codec):
    encode(tmp_path / name, codec, burst(48_000, 3, (1, 2)))
    assert onsets_ms(decode(tmp_path / name)) == pytest.approx([1000], abs=3)


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = tmp_path / "a.wav"
    with soundfile.SoundFile(path, "w", 8000, 1) as file:
        file.title = "caf?"
        file.write(burst(8000, 3, (1, 2)))
    path.write_bytes(path.read_bytes().replace(b"caf?", "café".encode("latin-1"), 1))
    assert onsets_ms(decode(path)) == pytest.approx([1000], abs=2)


def test_a_late_start_and_a_gap_become_silence(tmp_path):
    samples = burst(48_000, 2, (0.5, 0.7), (1.5, 1.7))
    encode(tmp_path / "a.mkv", "pcm_s16le", samples, times=[10.3, 12], video_from=10)
    assert onsets_ms(decode(tmp_path / "a.mkv")) == pytest.approx([800, 2500], abs=2)


def test_channels_stay_apart_and_offsets_move_them(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.stack([burst(8000, 4, (1, 2)), burst(8000, 4, (3, 4))], 1), 8000)
    assert onsets_ms(decode(tmp_path / "a.wav", 0, 2051)) == pytest.approx([3051], abs=1)
    assert onsets_ms(decode(tmp_path / "a.wav", 1, -500)) == pytest.approx([2500], abs=1)
    with pytest.raises(BadInput, match="no channel 2"):
        decode(tmp_path / "a.wav", 2)


@pytest.mark.parametrize("suffix", ["wav", "flac", "sph", "m4a"])
@pytest.mark.parametrize("damage", ["empty", "cut", "garbage"])
def test_a_broken_file_is_named(tmp_path, suffix, damage):
    path = tmp_path / f"broken.{suffix}"
    samples = burst(48_000, 6, (0, 6))
    if suffix == "m4a":
        encode(path, "aac", samples)
    else:
        soundfile.write(path, samples, 48_000, format="NIST" if suffix == "sph" else None)
    whole = path.read_bytes()
    path.write_bytes({"empty": b"", "cut": whole[: len(whole) // 2], "garbage": b"not audio" * 500}[damage])
    with pytest.raises(BadInput, match=path.name):
        decode(path)


def test_voices_are_told_from_copies_of_one_voice(tmp_path):
    first, second = burst(16_000, 8, (1, 6)), burst(16_000, 8, (7, 7.5), seed=1)
    hiss = np.random.default_rng(0).normal(0, 0.002, len(first))
    cases = [
        ([first, first], [None]),
        ([first + hiss, 0.3 * np.roll(first, 40) + hiss[::-1]], [None]),
        ([0 * first, first], [1]),
        ([first, hiss], [0]),
        ([first + 0.35 * second, second + 0.35 * first], [0, 1]),
        ([first, second, 0.5 * first], [0, 1]),
    ]
    for channels, expected in cases:
        soundfile.write(tmp_path / "a.wav", np.stack(channels, 1), 16_000)
        assert distinct_channels(stat(str(tmp_path / "a.wav"))) == expected


@pytest.mark.parametrize("name", ["123_2ulaw", "123_1ulaw", "123_2pcbe"])
def test_shorten_sphere_equals_sph2pipe(data, name, tmp_path):
    folder = data / "sphere/sph2pipe-test"
    for channel in range(int(name[4])):
        expected = decode(folder / f"{name}.wav", channel)
        np.testing.assert_array_equal(decode(folder / f"{name}_shn.sph", channel), expected)
    (tmp_path / "cut.sph").write_bytes((folder / f"{name}_shn.sph").read_bytes()[:9000])
    with pytest.raises(BadInput, match=r"cut\.sph"):
        decode(tmp_path / "cut.sph")
