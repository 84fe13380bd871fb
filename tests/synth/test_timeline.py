from itertools import pairwise

import numpy as np
import pytest

from turnloom.schemas.errors import UsageError
from turnloom.schemas.labels import Span
from turnloom.schemas.settings import Settings
from turnloom.schemas.synth_settings import TimelineSettings
from turnloom.synth.pools import make_pools
from turnloom.synth.rhythm import fit_rhythm, load_rhythm
from turnloom.synth.scripts import Speech
from turnloom.synth.speech import Spoken
from turnloom.synth.timeline import Timeline

RHYTHM = load_rhythm(None)


def sound(words):
    return Spoken(np.zeros(0, np.float32), tuple(Span(60 + 330 * n, 390 + 330 * n) for n in range(words)), True)


def conversations(**settings):
    planner = make_pools(Settings(), 1).planner
    for plan in map(planner.plan, range(40)):
        cuts = [False, *(plan.role.interrupts(beat.act) for beat in plan.beats)]
        turns = [Speech(beat.speaker, "", beat.act, cuts_in=cut) for beat, cut in zip(plan.beats, cuts, strict=False)]
        timeline = Timeline(plan, RHYTHM, TimelineSettings(**settings), 0)
        placed = timeline.place(turns, [sound(6 + n % 9) for n in range(len(turns))])
        yield placed, timeline.backchannels(placed, lambda _: sound(1))


def test_gaps_overlaps_and_backchannels_come_at_the_fitted_rates():
    made = list(conversations())
    steps = [(new, new.span.start_ms - old.span.end_ms) for placed, _ in made for old, new in pairwise(placed)]
    gaps = np.array([gap for line, gap in steps if line.turn.act != "reply"])
    assert np.quantile(gaps, [0.25, 0.5, 0.75]) == pytest.approx(RHYTHM.gaps_ms[10:31:10], abs=50)
    assert all((gap < 0) == line.turn.cuts_in for line, gap in steps if line.turn.act == "reply")
    assert all(gap >= -660 for line, gap in steps if line.turn.cuts_in)
    minutes = sum(line.span.end_ms - line.span.start_ms for placed, _ in made for line in placed) / 60_000
    assert sum(len(added) for _, added in made) / minutes == pytest.approx(RHYTHM.backchannels, rel=0.1)
    for placed, added in made:
        lines = sorted([*placed, *added], key=lambda line: (line.turn.speaker, line.span))
        assert all(a.span.end_ms < b.span.start_ms for a, b in pairwise(lines) if a.turn.speaker == b.turn.speaker)


def test_the_papers_timeline_has_silences_only():
    for placed, added in conversations(overlaps=False, backchannels=False):
        assert not added and all(old.span.end_ms <= new.span.start_ms for old, new in pairwise(placed))


def test_fitting():
    turns = [("turn", 3000 * n, 3000 * n + 2500) for n in range(48)]
    rhythm = fit_rhythm([[*turns, ("backchannel", 100, 300), ("overlap", 500, 900), ("turn", 900_000, 900_001)]])
    assert (set(rhythm.gaps_ms), rhythm.backchannels, rhythm.fitted_on) == ({500}, 0.5, 47)
    with pytest.raises(UsageError, match="9 changes of speaker"):
        fit_rhythm([turns[:10]])


def test_the_shipped_fit_is_that_of_ami(data):
    from benchmarks.accuracy.rhythm import fit_ami

    fitted = fit_ami(data)
    assert fitted.gaps_ms[4:-4] == pytest.approx(RHYTHM.gaps_ms[4:-4], abs=150)
    assert fitted.backchannels == pytest.approx(RHYTHM.backchannels, rel=0.2)
