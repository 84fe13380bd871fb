"""Untranscribed speech to finished shards, beside faster-whisper to words alone."""

import json
import sys
from collections import defaultdict
from itertools import groupby
from pathlib import Path

import jiwer
import numpy as np
import soundfile

from benchmarks.accuracy import references
from benchmarks.peers import faster_whisper_words
from benchmarks.speed import inputs
from benchmarks.speed.measure import TURNLOOM, Row, projection, timed
from tests import layouts
from turnloom.formats.text import split_words, spoken_forms
from turnloom.schemas.clock import SAMPLE_RATE

_FILLERS = {"uh", "um", "hmm", "mhm", "uh-huh"}


def plain_text(text: str) -> str:
    """Both sides' numbers are spelled out alike. Fillers and cut-off words are not scored."""
    words = [word for word in split_words(text) if not word.endswith("-")]
    return " ".join(form for form in spoken_forms(words) if form not in _FILLERS).replace("-", " ")


def _wer(truth: dict, heard: dict) -> float:
    return 100 * jiwer.wer(
        [plain_text(text) for text in truth.values()], [plain_text(heard.get(key, "")) for key in truth]
    )


def _compare(
    corpus: str, folder: Path, files: dict[str, Path], truth: dict[tuple[str, int], str]
) -> tuple[list, float]:
    """`files` and `truth` are by conversation, and by (conversation, channel). Gives seconds and WERs, and memory."""
    out, words = folder.with_name("out"), folder.with_name("peer.json")
    ours = timed(*TURNLOOM, "build", corpus, folder, out)
    mode = "clips" if corpus == "voxceleb2" else "batched"
    peer = timed(sys.executable, "-m", faster_whisper_words.__name__, mode, words, *files.values())
    mine: dict[tuple[str, int], str] = defaultdict(str)
    for row in inputs.words_of(out):
        mine[row["conversation"], int(row["speaker"] == "1")] += f" {row['word']}"
    by_file = json.loads(words.read_text())
    theirs = {(name, c): " ".join(word for word, *_ in by_file[str(files[name])][c]) for name, c in truth}
    return [(ours.seconds, _wer(truth, mine)), (peer.seconds, _wer(truth, theirs))], ours.peak_mb


def _row(work: str, results: list[tuple[float, float]], peak_mb: float, target: float) -> Row:
    (ours, our_wer), (peer, peer_wer) = results
    met = peer / ours >= target and our_wer <= peer_wer + 0.5
    texts = [f"{seconds:.0f} s, WER {wer:.1f}%" for seconds, wer in results]
    goal = f"{target}x, WER within 0.5"
    return Row(work, texts[0], f"faster-whisper: {texts[1]}", f"{peer / ours:.1f}x", goal, met, peak_mb)


def _text(utterances: list[references.Utterance]) -> str:
    return " ".join(word.word for utterance in utterances for word in utterance.words)


def _long(data: Path, folder: Path) -> Row:
    folder.mkdir(parents=True)
    calls, timit = inputs.bank_calls(data), references.timit(data)
    recordings = {
        "switchboard.wav": [(references.switchboard_audio(data), _text(references.switchboard(data)))],
        **{f"timit{n}.wav": [(references.joined(timit[n::2])[0], _text(timit[n::2]))] for n in range(2)},
        **{
            f"bank{n}.wav": [(s.audio, " ".join(line.text for line in s.lines)) for s in inputs.joined(calls[n::2])]
            for n in range(2)
        },
    }
    for name, channels in recordings.items():
        soundfile.write(folder / name, np.stack([audio for audio, _ in channels], axis=1), SAMPLE_RATE)
    truth = {(name, c): text for name, channels in recordings.items() for c, (_, text) in enumerate(channels)}
    results = _compare("folder", folder, {name: folder / name for name in recordings}, truth)
    return _row("Untranscribed speech, 15 min", *results, 2)


def _clips(data: Path, folder: Path) -> list[Row]:
    """A speaker's utterances are joined into clips of 4 to 12 s, and make one video."""
    files, truth, seconds = {}, {}, 0.0
    utterances = [*references.timit(data), *references.switchboard(data)]
    for person, (_, own) in enumerate(groupby(utterances, lambda utterance: utterance.speaker)):
        held = []
        for utterance in (each for each in own if len(each.samples) < 8 * SAMPLE_RATE):
            held.append(utterance)
            if len(audio := references.joined(held)[0]) >= 4 * SAMPLE_RATE:
                name = layouts.voxceleb2(folder, f"id{person:05}/video/{len(files):05}", audio=audio)
                files[name], truth[name, 0] = folder / f"dev/aac/{name}.m4a", _text(held)
                held, seconds = [], seconds + len(audio) / SAMPLE_RATE
    results, peak_mb = _compare("voxceleb2", folder, files, truth)
    return [
        _row("Clips of 4 to 12 s", results, peak_mb, 5),
        projection("VoxCeleb2's words", 2440, *(seconds / taken for taken, _ in results)),
    ]


def rows(data: Path, work: Path) -> list[Row]:
    faster_whisper_words.prepare()
    timed(*TURNLOOM, "doctor", work)  # Converts the models, and brings them into memory.
    return [_long(data, work / "long/in"), *_clips(data, work / "clips/in")]
