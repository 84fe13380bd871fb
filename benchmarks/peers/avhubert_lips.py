"""AV-HuBERT's lip recipe, written from its description, as the peer for speed and accuracy.

    python -m benchmarks.peers.avhubert_lips OUT_DIR FILES... [--decode-only] [--workers N]

Where it differs from the original, it is faster: frames are streamed, one program both finds and crops,
and the CNN detector runs only if asked for.
"""

import argparse
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import av
import numpy as np

STABLE_POINTS = [33, 36, 39, 42, 45]
MEAN_FACE = np.array([[128.87, 137.30], [92.52, 94.37], [112.77, 94.94], [145.53, 94.53], [166.68, 93.57]])
WINDOW = 12


@cache
def _models():
    import cv2
    import dlib

    cv2.setNumThreads(1)
    folder = Path(find_spec("face_recognition_models").origin).parent / "models"
    return (
        dlib.get_frontal_face_detector(),
        dlib.cnn_face_detection_model_v1(str(folder / "mmod_human_face_detector.dat")),
        dlib.shape_predictor(str(folder / "shape_predictor_68_face_landmarks.dat")),
    )


def decode(path: Path) -> Iterator[av.VideoFrame]:
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        yield from container.decode(video=0)


def read_25_fps(path: Path) -> Iterator[np.ndarray]:
    """RGB frames. The recipe takes 25 fps video only, so other rates go through FFmpeg's `fps` filter."""
    with av.open(str(path)) as container:
        graph = av.filter.Graph()
        graph.threads = 1
        source = graph.add_buffer(template=container.streams.video[0])
        graph.link_nodes(source, graph.add("fps", "25"), graph.add("buffersink")).configure()
        container.streams.video[0].thread_count = 1
        frames = container.decode(video=0)
        converter = av.video.reformatter.VideoReformatter()
        while True:
            try:
                yield np.ascontiguousarray(converter.reformat(graph.pull(), format="rgb24", threads=1).to_ndarray())
            except av.BlockingIOError:
                graph.push(next(frames, None))
            except av.EOFError:
                return


def find_faces(rgb: np.ndarray, cnn: bool = False) -> list[np.ndarray]:
    """The 68 landmarks of every face that the detector lists. The recipe takes the last."""
    import cv2

    hog, mmod, predictor = _models()
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    boxes = list(hog(grey, 1))
    if cnn and not boxes:
        boxes = [found.rect for found in mmod(grey)]
    return [np.array([(point.x, point.y) for point in predictor(grey, box).parts()], float) for box in boxes]


def interpolate(landmarks: list[np.ndarray | None]) -> np.ndarray:
    found = [index for index, points in enumerate(landmarks) if points is not None]
    columns = np.array([landmarks[index].ravel() for index in found]).T
    return np.array([np.interp(range(len(landmarks)), found, column) for column in columns]).T.reshape(-1, 68, 2)


def placements(landmarks: np.ndarray) -> Iterator[tuple[object, np.ndarray]]:
    """For each frame, the similarity that maps it to the 256x256 canvas, and the crop's corner there."""
    from skimage.transform import estimate_transform

    for index, points in enumerate(landmarks):
        if index == 0 or index + WINDOW <= len(landmarks):
            smooth = landmarks[index : index + WINDOW].mean(axis=0)
            transform = estimate_transform("similarity", smooth[STABLE_POINTS], MEAN_FACE)
        centre = np.clip(transform(points[48:68]).mean(axis=0), 48, 256 - 48)
        yield transform, np.round(centre).astype(int) - 48


def crop_frames(frames: Iterable[np.ndarray], landmarks: list[np.ndarray | None]) -> Iterator[np.ndarray]:
    import cv2
    from skimage.transform import warp

    if all(points is None for points in landmarks):
        yield from (cv2.resize(frame, (96, 96)) for frame in frames)
        return
    for frame, (transform, (x, y)) in zip(frames, placements(interpolate(landmarks)), strict=False):
        canvas = (warp(frame, transform.inverse, output_shape=(256, 256)) * 255).astype(np.uint8)
        yield np.ascontiguousarray(canvas[y : y + 96, x : x + 96])


def write_mp4(crops: Iterable[np.ndarray], file) -> None:
    with av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=25, options={"crf": "20"}, width=96, height=96)
        stream.thread_count = 1
        for crop in crops:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(crop, format="rgb24")))
        container.mux(stream.encode(None))


def stock_lips(video: Path, mp4: Path) -> int:
    """Write one video's lips, and return the number of frames."""
    landmarks = [(find_faces(frame) or [None])[-1] for frame in read_25_fps(video)]
    write_mp4(crop_frames(read_25_fps(video), landmarks), str(mp4))
    return len(landmarks)


def decode_only(video: Path, _mp4: Path) -> int:
    return sum(1 for _ in decode(video))


def main() -> None:
    parser = argparse.ArgumentParser(description="AV-HuBERT's lip recipe, a process per core.")
    parser.add_argument("out", type=Path)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--decode-only", action="store_true")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    outputs = [arguments.out / f"{index:05}-{file.stem}.mp4" for index, file in enumerate(arguments.files)]
    with ProcessPoolExecutor(arguments.workers) as pool:
        frames = sum(pool.map(decode_only if arguments.decode_only else stock_lips, arguments.files, outputs))
    print(f"{frames} frames")


if __name__ == "__main__":
    main()
