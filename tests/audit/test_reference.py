import pytest

from tests.audit.checking import check, kinds
from tests.builders import manifest
from turnloom import UsageError
from turnloom.audit.reference import agreement, read_reference
from turnloom.formats.ctm import ctm_line
from turnloom.formats.textgrid import Interval, textgrid


def as_table(folder, words):
    rows = (
        f"train;{speaker};{start / 1000};{end / 1000};{word}".replace(".", ",") for speaker, word, start, end in words
    )
    (folder / "words.csv").write_text("\n".join(["Conversation;Speaker;Start;End;Text", *rows]), "utf-8-sig")
    return folder / "words.csv"


def as_manifest(folder, words):
    rows = (",".join(map(str, ("train", *word))) for word in words)
    (folder / "words.csv").write_text("\n".join(["conversation,speaker,word,start_ms,end_ms", *rows]))
    return folder / "words.csv"


def as_textgrids(folder, words):
    tiers = {f"{name} - words": [Interval(a, b, word) for who, word, a, b in words if who == name] for name in "AB"}
    (folder / "train.TextGrid").write_text(textgrid(tiers, 0))
    return folder


def as_ctm(folder, words):
    """With channels that are not the speakers' names, and in capitals."""
    lines = (ctm_line(f"train {'BA'.index(speaker) + 1}", word.upper(), a, b, 1) for speaker, word, a, b in words)
    (folder / "all.ctm").write_text("".join(lines))
    return folder / "all.ctm"


def true_words(out, by_ms=0):
    rows = (row for row in manifest(out, "words") if row["conversation"] == "train")
    return [(row["speaker"], row["word"], row["start_ms"] + by_ms, row["end_ms"] + by_ms) for row in rows]


def compared(out, path):
    tally = check(out, "train", read_reference(str(path), ["train"]))
    return agreement(tally), kinds(tally.findings)


@pytest.mark.parametrize("write", [as_table, as_manifest, as_textgrids, as_ctm])
def test_the_dataset_agrees_with_its_own_times(built, tmp_path, write):
    words = true_words(built)
    figures, found = compared(built, write(tmp_path, words))
    assert (figures["matched"], figures["right_frame"], figures["start"]["mean_error_ms"]) == (len(words), 1, 0)
    assert figures["events"]["<SOT>"] == {"found": 7, "true": 7, "hits": 7, "precision": 1, "recall": 1}
    assert not found


def test_errors_are_measured(built, tmp_path):
    figures, found = compared(built, as_table(tmp_path, true_words(built, 40)))
    assert (figures["right_frame"], figures["within_one_frame"], figures["end"]["mean_error_ms"]) == (0, 1, 40)
    assert (figures["start"]["within_ms"], found) == ({"20": 0, "40": 1, "100": 1}, set())
    figures, found = compared(built, as_table(tmp_path, true_words(built, 300)))
    assert (figures["events"]["<SOT>"]["recall"], found) == (0, {"reference"})


def test_a_turn_that_the_reference_lacks_costs_precision(built, tmp_path):
    words = sorted(true_words(built), key=lambda word: word[2])
    last = next(index for index, word in enumerate(words) if word[1] == "bring")
    figures, _ = compared(built, as_table(tmp_path, words[:last]))
    assert (figures["events"]["<SOT>"]["precision"], figures["events"]["<SOT>"]["recall"]) == (0.8571, 1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "found no timed words"),
        ("a,b\n1,2", "needs the columns conversation, speaker"),
        ("conversation,speaker,word\ntrain,A,so", "line 2: needs the column 'start'"),
        ("conversation,speaker,word,start,end\ntrain,A,so,soon,2", "line 2: 'soon' is not a time"),
        ("conversation,speaker,word,start,end\nother,A,so,1,2", "such as 'other', are not in the dataset"),
    ],
)
def test_a_reference_that_cannot_be_used_says_why(tmp_path, text, message):
    if text:
        (tmp_path / "words.csv").write_text(text)
    with pytest.raises(UsageError, match=message):
        read_reference(str(tmp_path / "words.csv"), ["train"])
