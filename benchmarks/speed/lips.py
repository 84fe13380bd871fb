"""Video to finished shards, beside AV-HuBERT's recipe. Each video has one given word, so no words are looked for."""

import sys
from itertools import cycle, islice
from pathlib import Path

import av

from benchmarks.peers import avhubert_lips
from benchmarks.speed import inputs
from benchmarks.speed.measure import TURNLOOM, Row, Timing, projection, timed

_SMALL = ("multivsr/*.mp4", "video-retalking/*.mp4")


def _shrink(source: Path, target: Path) -> Path:
    """A copy at 224x224, with its sound."""
    with av.open(source) as old, av.open(target, "w") as new:
        video = new.add_stream("libx264", old.streams.video[0].average_rate, width=224, height=224)
        audio = new.add_stream_from_template(old.streams.audio[0])
        for packet in old.demux():
            if packet.stream.type == "video":
                for frame in packet.decode():
                    new.mux(video.encode(frame.reformat(224, 224, "yuv420p")))
            elif packet.stream.type == "audio" and packet.size:
                packet.stream = audio
                new.mux(packet)
        new.mux(video.encode(None))
    return target


def _frames(path: Path) -> int:
    with av.open(path) as container:
        return container.streams.video[0].frames


def _copies(videos: list[Path], count: int, folder: Path) -> list[Path]:
    folder.mkdir(parents=True)
    copies = [folder / f"{number}.mp4" for number in range(count)]
    for copy, video in zip(copies, islice(cycle(videos), count), strict=True):
        copy.symlink_to(video.resolve())
    return copies


def _ours(videos: list[Path]) -> tuple[float, Timing]:
    folder = videos[0].parent
    rows = ((video.stem, video.stem, video.name, video.name, 0.5, 1, "hello") for video in videos)
    table = inputs.write_table(folder / "table.csv", "conversation speaker audio video start end text", rows)
    timing = timed(*TURNLOOM, "build", "table", table, folder / "out", "--set=words.timing=given")
    assert not inputs.totals(folder / "out")["rejects"]
    return sum(map(_frames, videos)) / timing.seconds, timing


def _peer(videos: list[Path], *flags: str) -> float:
    timing = timed(sys.executable, "-m", avhubert_lips.__name__, videos[0].parent / "peer", *videos, *flags)
    return sum(map(_frames, videos)) / timing.seconds


def rows(data: Path, work: Path) -> list[Row]:
    """Frames a second. The stock recipe gets fewer copies of the same videos."""
    heads = data / "talking-heads"
    sources = [path for pattern in _SMALL for path in sorted(heads.glob(pattern))]
    small = _copies([_shrink(path, work / path.name) for path in sources], 60 * len(sources), work / "small")
    large = _copies(sorted(heads.glob("latentsync/*.mp4")), 20, work / "large")
    (rate, timing), stock = _ours(small), _peer(small[: 4 * len(sources)])
    (large_rate, large_timing), large_stock, bare = _ours(large), _peer(large[:4:2]), _peer(large, "--decode-only")
    ours, slower = f"{large_rate:.0f} frames/s", bare / large_rate
    return [
        Row.ratio("Lips, 224x224", f"{rate:.0f} frames/s", f"AV-HuBERT: {stock:.0f}", rate / stock, 5, timing),
        Row.ratio("Lips, 1080x1920", ours, f"AV-HuBERT: {large_stock:.1f}", large_rate / large_stock, 30, large_timing),
        Row("The same, beside decoding", ours, f"decoding: {bare:.0f}", f"{slower:.1f}x the time", "2x", slower <= 2),
        projection("VoxCeleb2's lips", 2440, rate / 25, stock / 25),
        projection("InterAct's lips, two videos a call", 4000, large_rate / 60, large_stock / 60),
    ]
