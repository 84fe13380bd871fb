"""Whisper on one GPU, beside the `transformers` pipeline with word timestamps and the bare encoder.

    python -m benchmarks.gpu [--workers N] [--windows N] [--model FOLDER]

The weights are random, in the shape of large-v3-turbo, and every window is made to yield the same number of tokens.
`--model` gives the folder of configuration and tokenizer files where there is no network.
"""

import argparse
import dataclasses
import multiprocessing
import os
import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from turnloom.models.hub import model_folder
from turnloom.models.whisper.checkpoint import Checkpoint
from turnloom.models.whisper.engine import Decoded, Job
from turnloom.models.whisper.recogniser import Whisper
from turnloom.models.whisper.server import ServedEngine
from turnloom.schemas.clock import SAMPLE_RATE

TOKENS = 100
"""What 30 s of conversation holds."""
WINDOW_S = 30


class FixedLength(ServedEngine):
    """Stops at TOKENS, and counts the windows that reach the card."""

    n_windows = 0

    def run(self, jobs: Sequence[Job]) -> list[Decoded]:
        self.n_windows += len(jobs)
        decoded = super().run([dataclasses.replace(job, max_tokens=TOKENS) for job in jobs])
        assert all(len(window.tokens) == TOKENS for window in decoded)
        return decoded


def noise(n_windows: int) -> list[Any]:
    rng = np.random.default_rng(0)
    return [0.1 * rng.standard_normal(WINDOW_S * SAMPLE_RATE, np.float32) for _ in range(n_windows)]


def write_random_model(source: Path, folder: Path) -> None:
    import torch
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    torch.manual_seed(0)
    with torch.device("cuda"):
        WhisperForConditionalGeneration(WhisperConfig.from_pretrained(source)).half().save_pretrained(folder)
    for file in source.glob("*.json"):
        shutil.copyfile(file, folder / file.name)


def work(folder: str, n_windows: int, barrier: Any, counts: Any) -> None:
    """One worker of a build: features, the card, word times and the guards' checks."""
    engine = FixedLength(folder, "cuda:0")
    whisper = Whisper(Checkpoint(folder), engine)
    clips = noise(n_windows)
    whisper.transcribe(clips[: engine.batch_size], "en")
    engine.n_windows = 0
    barrier.wait()
    whisper.transcribe(clips, "en")
    counts.put(engine.n_windows)


def turnloom_rate(folder: Path, n_workers: int, n_windows: int) -> float:
    """Random text fails the guards, so second attempts count as windows too."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    context = multiprocessing.get_context("spawn")
    barrier, counts = context.Barrier(n_workers + 1), context.Queue()
    workers = [context.Process(target=work, args=(str(folder), n_windows, barrier, counts)) for _ in range(n_workers)]
    for worker in workers:
        worker.start()
    barrier.wait(timeout=120)
    start = time.perf_counter()
    total = sum(counts.get(timeout=120) for _ in workers)
    return total / (time.perf_counter() - start)


def pipeline_rate(peer: Any, batch_size: int) -> float:
    options = {"language": "en", "min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "num_beams": 1}
    # One pass over each window, as trained weights would make.
    options["force_unique_generate_call"] = True
    for n_windows in (batch_size, 2 * batch_size):
        clips = noise(n_windows)
        start = time.perf_counter()
        peer(clips, batch_size=batch_size, return_timestamps="word", generate_kwargs=options)
    return n_windows / (time.perf_counter() - start)


def encoder_rate(encoder: Any) -> float:
    import torch

    features = torch.randn(32, encoder.config.num_mel_bins, 3000, device="cuda", dtype=torch.float16)
    with torch.no_grad():
        for repeats in (2, 10):
            start = time.perf_counter()
            for _ in range(repeats):
                encoder(features)
            torch.cuda.synchronize()
    return repeats * len(features) / (time.perf_counter() - start)


def main() -> None:
    import torch
    from transformers import pipeline

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai/whisper-large-v3-turbo")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--windows", type=int, default=128, help="for each worker")
    arguments = parser.parse_args()
    print(f"{torch.cuda.get_device_name()}, {arguments.workers} workers; windows of {WINDOW_S} s a second")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_random_model(model_folder(arguments.model, ["*.json"]), folder)
        ours = turnloom_rate(folder, arguments.workers, arguments.windows)
        print(f"Turnloom: {ours:.1f}", flush=True)
        peer = pipeline("automatic-speech-recognition", name, dtype=torch.float16, device="cuda")
        bare = encoder_rate(peer.model.model.encoder)
        print(f"Bare encoder: {bare:.1f}; Turnloom reaches {ours / bare:.0%} of it", flush=True)
        for batch_size in (4, 16):
            theirs = pipeline_rate(peer, batch_size)
            print(f"transformers, batch {batch_size}: {theirs:.1f}; Turnloom is {ours / theirs:.1f}x", flush=True)


if __name__ == "__main__":
    main()
