"""Fit the aligner's boundary and confidence weights, and cross-validate them by speaker.

python -m benchmarks.accuracy.fit --data DIR [--write]
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from benchmarks.accuracy import measures, references
from benchmarks.accuracy.references import Utterance
from turnloom.models.sphinx.aligner import WEIGHTS_PATH, Aligner
from turnloom.models.sphinx.boundaries import Candidates, choose_times, list_candidates
from turnloom.models.sphinx.confidence import weigh_words
from turnloom.models.sphinx.graph import Doubles

TIMED = ("TIMIT", "TIMIT, 8 kHz mu-law", "TIMIT, white noise", "TIMIT, recorded noise", "Switchboard")
_LABEL_SPREAD_MS = 15.0
_BOUNDARY_PENALTY = 3.0
_CONFIDENCE_PENALTY = 0.3


@dataclass
class Evidence:
    """What the aligner saw of each word in one set of utterances."""

    speakers: np.ndarray
    truth_ms: Doubles
    """(word, 2). NaN for a word that nobody timed, and infinite for one that was not said."""
    times_ms: Doubles
    """(word, 2, candidate)"""
    edge_features: Doubles
    word_features: Doubles
    weight: float

    def misses(self, weights: Doubles, rows: np.ndarray) -> Doubles:
        candidates = Candidates(np.concatenate(self.times_ms[rows]), np.concatenate(self.edge_features[rows]))
        return np.abs(choose_times(candidates, weights).reshape(-1, 2) - self.truth_ms[rows])


def _sets(data: Path) -> Iterator[tuple[str, list[Utterance], float]]:
    """Each set's name, utterances and weight. Copies of the same speech share a weight, and mistakes are rare."""
    timit, switchboard, calls = references.timit(data), references.switchboard(data), references.bank_calls(data)
    yield TIMED[0], timit, 0.6
    yield TIMED[1], references.through_telephone(timit), 0.2
    yield TIMED[2], references.with_noise(timit, None), 0.15
    yield TIMED[3], references.with_noise(timit, references.noises(data)), 0.15
    yield TIMED[4], switchboard, 1.0
    yield "Harper Valley", calls, 1.0
    everything = timit + switchboard + calls
    yield (
        "A neighbour at each edge",
        references.with_neighbours(timit[::2]) + references.with_neighbours(switchboard),
        0.2,
    )
    yield "A wrong word", references.with_mistakes(everything, "wrong"), 0.2
    yield "An extra word", references.with_mistakes(everything[::2], "extra"), 0.2
    yield "A missing word", references.with_mistakes(everything[1::2], "missing"), 0.2
    yield "Another clip's words", references.with_other_words(everything)[::2], 0.05


def gather(data: Path) -> dict[str, Evidence]:
    aligner = Aligner()
    evidence = {}
    for name, utterances, weight in _sets(data):
        rows = []
        for utterance in utterances:
            if found := aligner.search(utterance.samples, utterance.spoken):
                times, features = list_candidates(found)
                words = weigh_words(found)
                limits = np.cumsum([0, *(len(entry.split()) for entry in utterance.spoken)])
                for word, first, last in zip(utterance.words, limits, limits[1:], strict=False):
                    edges = [2 * first, 2 * last - 1]
                    rows.append((utterance.speaker, word[1:], times[edges], features[edges].astype("f4"), words[first]))
        evidence[name] = Evidence(*map(np.array, zip(*rows, strict=True)), weight)
    return evidence


def _minimise(loss: Callable[[Doubles], tuple[float, Doubles]], start: Doubles, penalty: float) -> Doubles:
    def penalised(weights: Doubles) -> tuple[float, Doubles]:
        value, slope = loss(weights)
        return value + penalty * np.sum((weights - start) ** 2), slope + 2 * penalty * (weights - start)

    return minimize(penalised, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x


def fit_boundaries(evidence: dict[str, Evidence], held_out: str | None) -> Doubles:
    """Maximise the probability near the truth. The floor lets the references' own gross errors go."""
    parts = [(evidence[name], evidence[name].speakers != held_out) for name in TIMED]
    features = np.concatenate([np.concatenate(part.edge_features[rows]) for part, rows in parts if rows.any()])
    distances = np.concatenate([(part.times_ms - part.truth_ms[..., None])[rows] for part, rows in parts])
    nearness = np.exp(-0.5 * (np.concatenate(distances) / _LABEL_SPREAD_MS) ** 2) + 0.003
    counts = np.concatenate([np.full(2 * rows.sum(), part.weight / 2) for part, rows in parts])
    flat = features.reshape(-1, features.shape[-1])

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        shares = softmax((flat @ weights.astype("f4")).reshape(nearness.shape).astype(float), axis=1)
        near = (shares * nearness).sum(axis=1, keepdims=True)
        slopes = counts[:, None] * shares * (1 - nearness / near)
        return -counts @ np.log(near[:, 0]), slopes.ravel().astype("f4") @ flat

    return _minimise(loss, np.eye(flat.shape[1])[0], _BOUNDARY_PENALTY)


def fit_confidence(evidence: dict[str, Evidence], wrong: dict[str, np.ndarray], held_out: str | None) -> Doubles:
    kept = np.concatenate([part.speakers != held_out for part in evidence.values()])
    features = np.concatenate([part.word_features for part in evidence.values()])[kept]
    right = ~np.concatenate(list(wrong.values()))[kept]
    counts = np.concatenate([np.full(len(part.speakers), part.weight) for part in evidence.values()])[kept]

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        odds = features @ weights
        return counts @ (np.logaddexp(0, odds) - right * odds), (counts * (expit(odds) - right)) @ features

    return _minimise(loss, np.zeros(features.shape[1]), _CONFIDENCE_PENALTY)


def cross_validate(evidence: dict[str, Evidence]) -> tuple[dict[str, Doubles], dict[str, Doubles]]:
    """Each word's misses and confidence, from weights that never saw its speaker."""
    speakers = sorted({speaker for part in evidence.values() for speaker in part.speakers})
    misses = {name: np.zeros_like(part.truth_ms) for name, part in evidence.items()}
    confidences = {name: np.zeros(len(part.speakers)) for name, part in evidence.items()}
    for speaker in speakers:
        weights = fit_boundaries(evidence, speaker)
        for name, part in evidence.items():
            if (rows := part.speakers == speaker).any():
                misses[name][rows] = part.misses(weights, rows)
    for speaker in speakers:
        weights = fit_confidence(evidence, _wrong(misses), speaker)
        for name, part in evidence.items():
            rows = part.speakers == speaker
            confidences[name][rows] = expit(part.word_features[rows] @ weights)
    return misses, confidences


def _wrong(misses: dict[str, Doubles]) -> dict[str, np.ndarray]:
    return {name: values[:, 0] > measures.GROSS_MS for name, values in misses.items()}


def describe(misses: dict[str, Doubles], confidences: dict[str, Doubles]) -> str:
    rows = []
    for name, values in misses.items():
        timed, unsaid, doubted = np.isfinite(values[:, 0]), np.isinf(values[:, 0]), confidences[name] < 0.5
        gross = values[timed, 0] > measures.GROSS_MS
        times = [measures.starts(values[timed]), measures.ends(values[timed])] if timed.any() else ["", ""]
        shares = [f"{100 * doubted[words].mean():.1f}" if words.any() else "" for words in (~unsaid, unsaid)]
        rows.append([name, *times, measures.caught(gross, confidences[name][timed]) if gross.any() else "", *shares])
    header = ["Cross-validated", "Starts", "Ends", "Gross errors caught", "Right words doubted", "Wrong words doubted"]
    return measures.table(header, rows)


def report(data: Path) -> str:
    return describe(*cross_validate(gather(data)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--write", action="store_true", help="replace the package's weights; then raise its VERSION")
    arguments = parser.parse_args()
    evidence = gather(arguments.data)
    misses, confidences = cross_validate(evidence)
    print(describe(misses, confidences))
    if arguments.write:
        weights = {
            "boundaries": fit_boundaries(evidence, None),
            "confidence": fit_confidence(evidence, _wrong(misses), None),
        }
        WEIGHTS_PATH.write_text(json.dumps({name: values.round(3).tolist() for name, values in weights.items()}) + "\n")


if __name__ == "__main__":
    main()
