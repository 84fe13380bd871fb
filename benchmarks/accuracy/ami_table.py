"""AMI's annotated words and roles as a `table` corpus, for those who have the annotations and not the recordings.

    python -m benchmarks.accuracy.ami_table DATA FOLDER

The audio is a stand-in: a hum for as long as anyone says a word.
"""

import csv
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import soundfile

from benchmarks.accuracy.dialogue_acts import ami_meetings

TEST = ("ES2004a", "IS1008a")
ROLES = {
    "PM": "You are the project manager, and chair the meeting.",
    "ID": "You are the industrial designer.",
    "UI": "You are the user interface designer.",
    "ME": "You are the marketing expert.",
}


def main(data: Path, folder: Path) -> None:
    meetings = ElementTree.parse(data / "ami/ami_public_manual_1.6.2/corpusResources/meetings.xml").getroot()
    roles = {(m.get("observation"), s.get("nxt_agent")): s.get("role") for m in meetings for s in m}
    folder.mkdir(parents=True, exist_ok=True)
    rows = [["conversation", "speaker", "audio", "start", "end", "text", "split", "role", "assistant"]]
    for meeting in ami_meetings(data):
        name, split = meeting.name, "test" if meeting.name in TEST else "train"
        active = np.zeros(max(word.end_ms for own in meeting.words.values() for word in own) + 1000, np.float32)
        for speaker, words in meeting.words.items():
            for word in words:
                active[word.start_ms : word.end_ms] = 1
                said = word.start_ms / 1000, word.end_ms / 1000, word.word
                rows.append([name, speaker, f"{name}.flac", *said, split, ROLES[roles[name, speaker]], True])
        hum = np.outer(active, 0.1 * np.sin(np.arange(16) * np.pi / 8)).ravel()
        soundfile.write(folder / f"{name}.flac", hum, 16_000)
    with (folder / "words.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
