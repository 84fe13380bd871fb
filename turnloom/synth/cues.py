"""The things that happen in a conversation, and what an assistant makes of each.

A small model does not reliably follow "Ann disagrees", but it does finish a line that begins "I disagree,". So each
cue has openers. In the texts, `{speaker}` says the line, `{other}` is another person and `{assistant}` is a name.
"""

import re
from dataclasses import dataclass
from typing import Literal

Trigger = Literal["question", "confusion", "disagreement", "worry", "decision", "risk", "digression"]
"""The cues on which a role may speak unasked."""


@dataclass(frozen=True)
class Cue:
    """`does` tells the writer what the line does, and `heard` is how the assistant would put it.

    `when` states the cue in a policy. `signs` finds it in a line that was not meant to hold it. `response` is what
    an assistant that speaks then does, and `replies` are openers for that.
    """

    does: str
    openers: tuple[str, ...]
    heard: str = ""
    when: str = ""
    signs: str = "(?!)"
    response: str = ""
    replies: tuple[str, ...] = ("",)
    asks: bool = False


def _either(text: str) -> tuple[str, ...]:
    return tuple(text.split("|"))


CUES = {
    "open": Cue(
        "brings up {subtopic}",
        _either(
            "Let's start with {subtopic}.|First, let's discuss {subtopic}.|We should talk about {subtopic}."
            "|So, let's think about {subtopic}.|I want to talk about {subtopic}."
        ),
    ),
    "move": Cue(
        "brings up {subtopic}",
        _either(
            "Next, let's discuss {subtopic}.|Now let's think about {subtopic}.|That brings us to {subtopic}."
            "|We also need to cover {subtopic}.|Let's move on to {subtopic}."
        ),
    ),
    "return": Cue(
        "returns to {subtopic}",
        _either("Anyway, back to {subtopic}.|Ha, nice. So, about {subtopic}.|Anyway, we were on {subtopic}."),
    ),
    "talk": Cue("replies", ("",)),
    "addressed": Cue(
        "asks {assistant} for advice on {subtopic}",
        _either(
            "{assistant}, what's the best|{assistant}, how should we|{assistant}, what do you recommend for"
            "|Hey {assistant}, which|{assistant}, can you suggest|So {assistant}, how can we"
            "|Okay {assistant}, what kind of"
        ),
        heard="{speaker} is asking me directly",
        when="someone addresses you by name",
        response="answer with one concrete tip",
        replies=_either("I'd suggest|I recommend|I would|My advice is to|I'd go with"),
        asks=True,
    ),
    "mention": Cue(
        "mentions {assistant} to the others",
        _either(
            "Last time, {assistant} told us to|I remember {assistant} saying that|We can ask {assistant} later about"
            "|I think {assistant} once suggested|Last week {assistant} said we should"
        ),
        heard="{speaker} is talking about me, not to me",
    ),
    "aside": Cue(
        "asks {other} about {subtopic}",
        _either("{other}, do you think|{other}, can you|{other}, have you|{other}, what would you|So {other}, did you"),
        heard="{speaker} is asking {other}, not me",
        asks=True,
    ),
    "question": Cue(
        "asks the group a factual question about {subtopic}",
        _either(
            "Does anyone know how|Does anybody know what|Can anyone tell me how|Who knows how long"
            "|Quick question, how many|Anyone know where|What's the best way to|How much time does"
        ),
        heard="{speaker} has put a question to everyone",
        when="a question is put to the whole group",
        signs=r"\?",
        response="answer with one concrete fact",
        replies=_either("Usually,|In my experience,|Typically,|Generally,|In most cases,"),
        asks=True,
    ),
    "confusion": Cue(
        "does not understand the last point",
        _either(
            "I don't understand why|I'm confused about how|Sorry, I don't get why|I don't really follow how"
            "|I'm lost. I don't see why|It's not clear to me why"
        ),
        heard="{speaker} has not understood",
        when="someone is confused",
        signs=r"confus|(don't|not) (really )?(understand|follow|get it|clear)|I'm lost|do you mean",
        response="explain it simply",
        replies=_either("Put simply,|It's because|The idea is that|Basically,|The reason is"),
    ),
    "disagreement": Cue(
        "disagrees with the last point",
        _either(
            "I disagree, we should|No, I'd rather|I don't agree. We should|No way, that's too"
            "|That won't work, because|I think that's wrong. We need|I'm against that. It's too"
        ),
        heard="{speaker} disagrees with what was just said",
        when="people disagree",
        signs=r"disagree|(don't|can't) agree|^no\b|that's wrong|won't work|bad idea|don't think (so|that|we)",
        response="suggest a compromise",
        replies=_either("As a compromise, you could|You both have a point. Try|Meet halfway and|A fair solution is to"),
    ),
    "worry": Cue(
        "feels anxious about {subtopic}",
        _either(
            "I'm worried that|Honestly, I'm nervous about|I'm really afraid we|I'm so stressed about"
            "|It scares me that|I keep worrying that"
        ),
        heard="{speaker} sounds anxious",
        when="someone is worried or upset",
        signs=r"(?<!don't )(?<!no )\bworr|nervous|afraid|\bstressed|anxious|\bscare[ds]|concerned|overwhelmed",
        response="reassure them with one practical step",
        replies=_either("Don't worry, you can|That's understandable. Just|It'll be fine if you|That's natural. Try"),
    ),
    "decision": Cue(
        "states what the group has decided",
        _either(
            "Okay, it's settled. We'll|So we're agreed, we'll|Right, that's decided. We will|Then it's final, we'll"
            "|Good, we all agree to"
        ),
        heard="{speaker} says the group has decided",
        when="the group reaches a decision",
        signs=r"settled|decided|we('re| are| all) agree|it's final|it's a (deal|plan)",
        response="confirm it and name the next step",
        replies=_either("Noted. The next step is to|Good. Your next job is to|Got it. Now you need to|Agreed. Next,"),
    ),
    "risk": Cue(
        "proposes a careless shortcut",
        _either(
            "To save time, let's just skip|Let's not bother checking|Nobody will notice if we skip"
            "|Let's risk it and just ignore|Who cares, let's just forget about|Let's cut corners and skip"
        ),
        heard="{speaker} is proposing a careless shortcut",
        when="someone proposes something risky or careless",
        signs=r"just (skip|ignore)|not bother|risk it|cut corners|nobody will notice",
        response="warn against it and say why",
        replies=_either(
            "Careful, that could|Please don't. You might|That's risky, because|I wouldn't. You could end up"
        ),
    ),
    "digression": Cue(
        "drifts off to {distraction}",
        _either(
            "By the way, {distraction} was|Oh, totally unrelated, but {distraction} was"
            "|Off topic, but {distraction} was|You know, {distraction} was so|Random thought, {distraction} was"
        ),
        heard="{speaker} has drifted off the subject",
        when="the talk drifts off topic",
        signs=r"by the way|unrelated|off topic",
        response="bring the group back to the subject",
        replies=_either(
            "Let's get back to {subtopic}.|Save that for later. Back to {subtopic}."
            "|Let's stay with {subtopic}, please.|One thing at a time. We're on {subtopic}."
        ),
    ),
}

URGENT = ("disagreement", "risk", "digression")
"""The cues on which a role that cuts in does so."""

DISTRACTIONS = _either(
    "last night's basketball game|my cousin's new haircut|that show on television|my dream last night"
    "|my dentist visit|that celebrity interview|my lunch yesterday|the magic show I saw|my neighbour's parrot"
)


def signs_in(text: str) -> set[str]:
    return {name for name, cue in CUES.items() if re.search(cue.signs, text, re.IGNORECASE)}
