"""Timed words from faster-whisper: int8, beam 1, VAD, word timestamps, on every core.

    python -m benchmarks.peers.faster_whisper_words batched|clips OUT.json FILES...

`batched` uses its batched pipeline, and `clips` takes a file at a time. OUT.json maps each file to a list per
channel of [word, start_s, end_s].
"""

import functools
import json
import os
import sys
from pathlib import Path
from typing import Any

from turnloom.models.hub import cache_dir, model_folder

MODEL = "openai/whisper-large-v3-turbo"
MODES = ("batched", "clips")


def prepare(model: str = MODEL) -> Path:
    """The folder of the model in CTranslate2's format, made once by the stock converter."""
    from filelock import FileLock

    folder = cache_dir() / "peers" / model.replace("/", "--")
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            from ctranslate2.converters import TransformersConverter

            source = model_folder(model, ["*.json", "merges.txt", "model*.safetensors"])
            converter = TransformersConverter(str(source), copy_files=["tokenizer.json", "preprocessor_config.json"])
            Path(converter.convert(f"{folder}.partial", quantization="int8", force=True)).rename(folder)
    return folder


@functools.cache
def load(model: str = MODEL, threads: int | None = None) -> Any:
    from faster_whisper import WhisperModel

    threads = threads or len(os.sched_getaffinity(0))
    return WhisperModel(str(prepare(model)), device="cpu", compute_type="int8", cpu_threads=threads)


def transcribe(samples: Any, mode: str = "batched", model: str = MODEL, threads: int | None = None) -> list[list]:
    """[word, start_s, end_s] for English mono float32 audio at 16 kHz."""
    from faster_whisper import BatchedInferencePipeline

    whisper = load(model, threads)
    pipeline = BatchedInferencePipeline(whisper) if mode == "batched" else whisper
    segments, _ = pipeline.transcribe(samples, language="en", beam_size=1, vad_filter=True, word_timestamps=True)
    return [[word.word.strip(), float(word.start), float(word.end)] for segment in segments for word in segment.words]


def transcribe_file(path: str, mode: str = "batched", model: str = MODEL, threads: int | None = None) -> list[list]:
    """The words of each channel of a mono or two-channel file."""
    import av
    from faster_whisper import decode_audio

    with av.open(path) as container:
        stereo = container.streams.audio[0].channels == 2
    channels = decode_audio(path, split_stereo=True) if stereo else [decode_audio(path)]
    return [transcribe(samples, mode, model, threads) for samples in channels]


def main() -> None:
    if len(sys.argv) < 4 or sys.argv[1] not in MODES:
        sys.exit(__doc__)
    mode, out, *files = sys.argv[1:]
    Path(out).write_text(json.dumps({file: transcribe_file(file, mode) for file in files}))


if __name__ == "__main__":
    main()
