import av
import numpy as np
import pytest

from turnloom.corpora import list_corpus, read_item
from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Reject
from turnloom.schemas.settings import Settings


@pytest.fixture
def read():
    """Lists and reads a corpus. Gives conversations and rejects, each by id."""

    def read(corpus, root, **settings):
        conversations, rejects = {}, {}
        for entry in list_corpus(corpus, str(root), Settings(**settings)):
            if isinstance(entry, Reject):
                rejects[entry.item] = entry
                continue
            for item in entry.items:
                assert item.id not in conversations
                try:
                    conversations[item.id] = read_item(corpus, item)
                except BadInput as error:
                    rejects[item.id] = Reject.of(item.id, "read", error)
        return conversations, rejects

    return read


@pytest.fixture(scope="session")
def bursts():
    """Two seconds each of two voices that take turns."""
    noise = np.random.default_rng(0).normal(0, 0.1, (2, 32_000)).astype(np.float32)
    noise[0, 14_000:] = noise[1, :18_000] = 0
    return noise


@pytest.fixture
def movie(tmp_path_factory):
    """Makes an mp4 of the given channels, with moving pictures or with cover art."""

    def movie(channels, cover=False):
        path = tmp_path_factory.mktemp("movie") / "movie.mp4"
        with av.open(str(path), "w") as container:
            video = container.add_stream("mjpeg" if cover else "mpeg4", 25, width=32, height=32)
            video.pix_fmt = "yuvj420p" if cover else "yuv420p"
            if cover:
                video.disposition = av.stream.Disposition.attached_pic.value
            if len(channels):
                layout = ("mono", "stereo")[len(channels) - 1]
                audio = container.add_stream("aac", 16_000, layout=layout)
                frame = av.AudioFrame.from_ndarray(np.array(channels), "fltp", layout)
                frame.sample_rate, frame.pts = 16_000, 0
                container.mux([*audio.encode(frame), *audio.encode()])
            for _ in range(1 if cover else 50):
                container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            container.mux(video.encode())
        return path

    return movie
