import re

from turnloom.models.llm import Llm, Reply
from turnloom.scoring.judge import judge
from turnloom.scoring.tally import Case, Tally


class Rule(Llm):
    """A judge with a known mind, so that the shares can be worked out by hand."""

    def __init__(self, rule):
        self.rule = rule

    def run(self, exchanges):
        for exchange in exchanges:
            reply = None
            try:
                while True:
                    reply = Reply(self.rule(exchange.send(reply).messages[0]["content"]))
            except StopIteration as end:
                yield end.value


def verdicts(rule):
    replies = [("good", "bad"), ("good", "bad"), ("bad", "good"), ("good", None)]
    tally = Tally(cases=[Case("You chair.", "bo", [("ann", "Well?")], *pair) for pair in replies])
    judge([tally], Rule(rule))
    return tally.metrics()


def test_shares_of_a_fair_judge():
    def fair(prompt):
        if found := re.search(r'(A|B): "good"', prompt):
            return found[1]
        return "Yes" if "good" in prompt else "No"

    expected = {"judged": 4, "judge_failures": 0, "role_fidelity": 0.75, "preferred": 2 / 3, "order_agreement": 1}
    assert verdicts(fair) == {"samples": 0} | expected


def test_a_judge_that_favours_a_position_gives_a_tie():
    metrics = verdicts(lambda prompt: "A" if "A: " in prompt else "No")
    assert (metrics["preferred"], metrics["order_agreement"]) == (0.5, 0)


def test_no_verdict_is_counted_as_such():
    metrics = verdicts(lambda prompt: "")
    assert (metrics["judged"], metrics["judge_failures"], metrics["preferred"]) == (0, 4, None)
