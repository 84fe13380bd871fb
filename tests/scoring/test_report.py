from collections import Counter

import pytest

from turnloom.scoring.report import group, labels
from turnloom.scoring.tally import Tally


def test_groups_by_condition_and_snr():
    mixes = [("clean", None, 1), ("noise", -8.0, 6), ("speakers", -4.01, 10), ("noise", 11.9, 2)]
    tallies = [
        (labels({"mix": {"condition": condition, "snr_db": snr}}), Tally(Counter(words=10, word_errors=errors)))
        for condition, snr, errors in mixes
    ]
    overall, by = group(tallies)
    assert overall["wer"] == 19 / 40
    assert {name: m["wer"] for name, m in by["condition"].items()} == {"clean": 0.1, "noise": 0.4, "speakers": 1}
    assert [(name, m["wer"]) for name, m in by["snr"].items()] == [("[-8, -4) dB", 0.8), ("[8, 12) dB", 0.2)]


def test_decision_metrics():
    counts = Counter(chunks=100, true=10, predicted=15, hits=6, addressed=4, addressed_missed=1)
    assert Tally(counts).metrics() == pytest.approx(
        {"samples": 0, "chunks": 100, "precision": 0.4, "recall": 0.6, "f1": 0.48}
        | {"macro_accuracy": 0.75, "false_positive_rate": 0.1, "reactive_miss_rate": 0.25}
    )
