"""Transcribed calls to finished shards, with the default settings."""

import sys
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.peers import ctc_align, faster_whisper_words
from benchmarks.speed import inputs
from benchmarks.speed.measure import TURNLOOM, Row, projection, timed
from turnloom.schemas.clock import SAMPLE_RATE

CALLS = 36


def _peer_rates(data: Path, work: Path) -> tuple[float, float]:
    """Conversation-seconds a second. Every call holds the same speech, so the peers are given one and three."""
    sides = inputs.joined(inputs.bank_calls(data))
    soundfile.write(work / "call.wav", np.stack([side.audio for side in sides], axis=1), SAMPLE_RATE)
    lines = [
        ("call.wav", channel, line.start_ms / 1000, line.end_ms / 1000, line.text)
        for channel, side in enumerate(sides)
        for line in side.lines
    ]
    table = inputs.write_table(work / "lines.csv", "audio channel start end text", 3 * lines)
    faster_whisper_words.prepare()
    ctc_align.load()
    whisper = timed(sys.executable, "-m", faster_whisper_words.__name__, "batched", work / "a.json", work / "call.wav")
    ctc = timed(sys.executable, "-m", ctc_align.__name__, work / "b.json", table)
    seconds = len(sides[0].audio) / SAMPLE_RATE
    return seconds / whisper.seconds, 3 * seconds / ctc.seconds


def rows(data: Path, work: Path) -> list[Row]:
    seconds = inputs.fisher_tree(data, work / "in", CALLS)
    two = timed(*TURNLOOM, "build", "fisher", work / "in", work / "two")
    one = timed(*TURNLOOM, "build", "fisher", work / "in", work / "one", "--workers=1", cores=1)
    whisper, ctc = _peer_rates(data, work)
    rate, scaling = seconds / two.seconds, one.seconds / two.seconds
    ours = f"{rate:.0f} s/s; {inputs.totals(work / 'two')['whisper_share']:.1%} of the audio to Whisper"
    return [
        Row.ratio("Transcribed calls, 3.3 h", ours, f"faster-whisper: {whisper:.1f} s/s", rate / whisper, 20, two),
        Row.ratio(
            "The same, beside CTC alignment", f"{rate:.0f} s/s", f"WhisperX's method: {ctc:.0f} s/s", rate / ctc, 5
        ),
        Row.ratio("Two workers on two cores", f"{two.seconds:.0f} s", f"one on one: {one.seconds:.0f} s", scaling, 1.8),
        projection("Fisher", 1960, rate, whisper),
    ]
