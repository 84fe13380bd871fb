import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from turnloom.models.whisper.windows import Clip, halves, pack


@given(st.lists(st.tuples(st.integers(1, 480_000), st.integers(0, 500)), max_size=6))
def test_every_clip_is_in_one_window_in_order(sizes):
    clips = [Clip(index, np.full(n, index + 1, np.float32), n_tokens) for index, (n, n_tokens) in enumerate(sizes)]
    windows = list(pack(clips, 1500, 444))
    assert [clip for window in windows for clip in window.clips] == clips
    for window in windows:
        samples = window.samples()
        assert len(samples) <= 480_000
        assert len(window.clips) == 1 or sum(clip.n_tokens for clip in window.clips) <= 444
        for clip, span in zip(window.clips, window.spans, strict=True):
            assert np.sum(samples[span.start * 320 : span.stop * 320] == clip.index + 1) == len(clip.samples)


def test_a_clip_is_halved_at_its_pause():
    samples = np.ones(160_000, np.float32)
    samples[96_000:99_200] = 0
    first, second = halves(Clip(0, samples))
    assert 96_000 < len(first.samples) < 99_200 and len(first.samples) + len(second.samples) == len(samples)
