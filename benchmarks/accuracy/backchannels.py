"""Backchannel labels against people's dialogue acts: `python -m benchmarks.accuracy.backchannels DATA`."""

import argparse
import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from benchmarks.accuracy.dialogue_acts import Dialogue, ami_meetings, switchboard_calls
from turnloom.annotators.turns import context, pairwise
from turnloom.annotators.turns.responses import Choices
from turnloom.schemas.labels import Turn, Word

Rules = Callable[[Mapping[str, Sequence[Word]]], list[Turn]]
Start = tuple[str, int]

TOLERANCE_MS = 200
_ASIDES = ((), ("verdict",), ("reaction", "verdict"), ("yes", "reaction", "verdict"))
GRID = [Choices(*values) for values in itertools.product((200, 500), (400, 800, 9999), (500, 1000, 2000), _ASIDES)]


def matches(found: Iterable[Start], reference: Iterable[Start]) -> int:
    """How many starts pair off, one to one, with the same speaker's within the tolerance."""
    left = sorted(reference)
    total = len(left)
    for speaker, start in sorted(found):
        near = (other for other in left if other[0] == speaker and abs(other[1] - start) <= TOLERANCE_MS)
        if match := next(near, None):
            left.remove(match)
    return total - len(left)


def count(dialogues: Iterable[Dialogue], rules: Rules) -> Counter[str]:
    counts: Counter[str] = Counter()
    for dialogue in dialogues:
        found = [(turn.speaker, turn.start_ms) for turn in rules(dialogue.words) if turn.kind == "backchannel"]
        reference, answers = dialogue.starts("backchannel"), dialogue.starts("answer")
        counts.update(found=len(found), reference=len(reference), right=matches(found, reference))
        counts.update(answers=len(answers), answers_missed=matches(found, answers))
    return counts


def f1(counts: Counter[str]) -> float:
    return 2 * counts["right"] / (counts["found"] + counts["reference"])


def cross_validate(meetings: Sequence[Dialogue]) -> tuple[Counter[str], Choices]:
    """Counts on each meeting with the choices that are best on the others, and the best choices on all."""
    scores = {
        values: [count([meeting], partial(context.label, choices=values)) for meeting in meetings] for values in GRID
    }

    def best(without: int | None) -> Choices:
        return max(
            GRID, key=lambda values: f1(sum((c for i, c in enumerate(scores[values]) if i != without), Counter()))
        )

    return sum((scores[best(index)][index] for index in range(len(meetings))), Counter()), best(None)


def _row(data: str, rules: str, counts: Counter[str]) -> str:
    precision, recall = counts["right"] / counts["found"], counts["right"] / counts["reference"]
    answers = f"{counts['answers_missed']} of {counts['answers']}" if counts["answers"] else ""
    return (
        f"| {data} | {rules} | {counts['reference']} | {precision:.3f} | {recall:.3f} | {f1(counts):.3f} | {answers} |"
    )


def _microseconds_a_word(dialogues: Sequence[Dialogue]) -> float:
    start = time.process_time()
    for dialogue in dialogues:
        context.label(dialogue.words)
    return 1e6 * (time.process_time() - start) / sum(len(own) for d in dialogues for own in d.words.values())


def report(data: Path) -> str:
    meetings, calls = ami_meetings(data), switchboard_calls(data)
    held_out, best = cross_validate(meetings)
    ami, switchboard = f"AMI, {len(meetings)} meetings", f"Switchboard, {len(calls)} calls"
    rows = [
        "| Data | Rules | Labels | Precision | Recall | F1 | Answers called backchannels |",
        "|---|---|---|---|---|---|---|",
        _row(ami, "`pairwise`", count(meetings, pairwise.label)),
        _row(ami, "`context`", count(meetings, context.label)),
        _row(ami, "`context`, choices cross-validated", held_out),
        _row(ami, "`context`, no punctuation", count(map(Dialogue.unpunctuated, meetings), context.label)),
        _row(switchboard, "`pairwise`", count(calls, pairwise.label)),
        _row(switchboard, "`context`", count(calls, context.label)),
    ]
    each = ", ".join(f"{meeting.name} {f1(count([meeting], context.label)):.2f}" for meeting in meetings)
    notes = [
        f"F1 of `context` by meeting: {each}.",
        f"Best on all meetings: `{best}`. In use: `{Choices()}`.",
        f"Labelling takes {_microseconds_a_word(meetings + calls):.1f} µs of CPU a word.",
    ]
    return "\n".join([*rows, "", *notes, ""])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder that holds ami/ and switchboard-nltk-sample/")
    print(report(parser.parse_args().data))
