"""How well Whisper hears synthetic tracks, and how many turns repeat: `python -m benchmarks.accuracy.synthesis OUT`."""

import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import jiwer

import turnloom
from benchmarks.speed.recognition import plain_text
from turnloom.exports.audio import recordings
from turnloom.exports.selection import Selection
from turnloom.loader.dataset import open_dataset
from turnloom.synth.scripts import plain_words


def word_error_rate(out: Path, work: Path) -> float:
    """Each clean track is recognised by the default Whisper, with no transcript."""
    turnloom.export(out, "nemo", work)
    turnloom.build("folder", work / "audio", work / "heard", settings={"words.language": "en"})
    heard = defaultdict(str)
    for row in open_dataset(work / "heard").table("words").to_pylist():
        heard[row["conversation"]] += f" {row['word']}"
    said = {
        f"{talk.id}.{recording.channel_of[speaker]}.flac": " ".join(word.word for word in words)
        for talk, recording in recordings(Selection(open_dataset(out), None, ()))
        for speaker, words in talk.words.items()
    }
    return jiwer.wer(list(map(plain_text, said.values())), [plain_text(heard[name]) for name in said])


def repeats(out: Path) -> tuple[int, int]:
    """Turns with the same words as an earlier one of their conversation, and all turns."""
    rows = open_dataset(out).table("turns").to_pylist()
    turns = [(row["conversation"], *plain_words(row["text"])) for row in rows if row["kind"] != "backchannel"]
    return len(turns) - len(set(turns)), len(turns)


if __name__ == "__main__":
    dataset = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        print(f"WER {word_error_rate(dataset, Path(folder)):.1%}; {'{} of {}'.format(*repeats(dataset))} turns repeat")
