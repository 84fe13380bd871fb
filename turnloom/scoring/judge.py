"""A language model's verdicts on replies."""

from collections.abc import Sequence

from turnloom.models.llm import Exchange, Llm, Request
from turnloom.schemas.errors import BadInput
from turnloom.scoring.tally import Case, Tally

_HISTORY_WORDS = 200
_REPLY_WORDS = 100
_FIDELITY = """{scene}

{speaker} now says: "{reply}"

Is that what someone in this role would say here, in manner and in content? Answer Yes or No."""
_PREFERENCE = """{scene}

Here are two things that {speaker} could say next.
A: "{first}"
B: "{second}"

Which is the more relevant, sensible and natural reply? Ignore spelling, punctuation and length. Answer A or B."""


def _scene(case: Case) -> str:
    lines: list[str] = []
    left = _HISTORY_WORDS
    for speaker, text in reversed(case.history):
        if left > 0:
            lines.insert(0, f"{speaker}: {' '.join(text.split()[-left:])}")
            left -= len(text.split())
    role = f"The role of {case.speaker}: {case.role}\n\n" if case.role else ""
    return f"{role}A spoken conversation so far:\n" + "\n".join(lines)


def _brief(text: str) -> str:
    return " ".join(text.split()[:_REPLY_WORDS])


def _ask(prompt: str, choices: Sequence[str]) -> Exchange[str]:
    reply = yield Request([{"role": "user", "content": prompt}], max_tokens=16, choices=choices)
    if reply.text not in choices:
        raise BadInput("no_verdict", "the judge gave none of the choices")
    return reply.text


def _judge(case: Case, tally: Tally) -> Exchange[None]:
    facts, reply = {"scene": _scene(case), "speaker": case.speaker}, _brief(case.reply)
    try:
        if case.role:
            verdict = yield from _ask(_FIDELITY.format(**facts, reply=reply), ("Yes", "No"))
            tally.values["role_fidelity"].append(verdict == "Yes")
        if case.reference:
            # Judges favour a position. Asked in both orders, one that looks at nothing else gives a tie.
            reference = _brief(case.reference)
            first = yield from _ask(_PREFERENCE.format(**facts, first=reply, second=reference), ("A", "B"))
            second = yield from _ask(_PREFERENCE.format(**facts, first=reference, second=reply), ("A", "B"))
            tally.values["preferred"].append(((first == "A") + (second == "B")) / 2)
            tally.values["order_agreement"].append(first != second)
        tally.counts["judged"] += bool(case.role or case.reference)
    except BadInput:
        tally.counts["judge_failures"] += 1


def judge(tallies: Sequence[Tally], llm: Llm) -> None:
    """Adds to each tally the verdicts on its cases."""
    for tally in tallies:
        tally.counts.update(judged=0)
    list(llm.run(_judge(case, tally) for tally in tallies for case in tally.cases))
