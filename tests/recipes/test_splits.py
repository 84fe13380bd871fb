import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnloom.recipes.splits import assign_splits
from turnloom.schemas.annotations import Entry, Ref
from turnloom.schemas.errors import UsageError
from turnloom.schemas.settings import SplitSettings


def entry(name, *persons, split=None, n_frames=100):
    return Entry(str(name), Ref("", 0, 0, ""), tuple(dict.fromkeys(map(str, persons))), split, n_frames, 0, 0)


def split(entries, seed=0, **shares):
    splits = assign_splits(entries, SplitSettings(**shares), seed)
    assert sorted([*splits.of, *(reject.item for reject in splits.rejects)]) == sorted(e.id for e in entries)
    return splits


def leaks(entries, splits):
    sides = {(person, splits.of[e.id]) for e in entries if e.id in splits.of for person in e.persons}
    return [person for person, count in Counter(person for person, _ in sides).items() if count > 1]


def test_one_connected_group_is_split_with_few_rejects():
    sides = [person for person in range(3000) for _ in range(3)]
    random.Random(0).shuffle(sides)
    entries = [entry(n, *sides[2 * n : 2 * n + 2]) for n in range(4500)]
    splits = split(entries, dev=0.05, test=0.05)
    counts = Counter(splits.of.values())
    assert not leaks(entries, splits)
    assert counts["dev"] == pytest.approx(225, abs=5)
    assert counts["test"] == pytest.approx(225, abs=5)
    assert len(splits.rejects) < 450  # Speakers drawn at random would cost some 2,400.
    assert {reject.reason for reject in splits.rejects} == {"bridges_splits"}
    assert split(entries[::-1], dev=0.05, test=0.05).of == splits.of
    assert split(entries, seed=1, dev=0.05, test=0.05).of != splits.of


def test_separate_groups_cost_no_conversation():
    splits = split([entry(n, f"a{n // 2}", f"b{n // 2}") for n in range(200)])
    assert Counter(splits.of.values()) == {"train": 192, "dev": 4, "test": 4}


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60), st.integers(1, 500)), min_size=1, max_size=120))
def test_no_speaker_is_in_two_splits(calls):
    entries = [entry(n, first, second, n_frames=frames) for n, (first, second, frames) in enumerate(calls)]
    splits = split(entries)
    assert not leaks(entries, splits)
    assert "train" in splits.of.values()


@pytest.mark.parametrize("entries", [[entry(0, "a", "b")], [entry(n, "agent", n) for n in range(100)]])
def test_a_corpus_that_cannot_be_split_trains_unless_a_share_was_asked_for(entries):
    splits = split(entries)
    assert set(splits.of.values()) == {"train"}
    assert splits.notes and not splits.rejects
    with pytest.raises(UsageError, match=r"split\.test=0\.2 cannot be met"):
        split(entries, test=0.2)


def test_official_splits_are_kept_and_their_leaks_reported():
    official = [entry(0, "a", "b", split="train"), entry(1, "b", "c", split="test"), entry(2, "d", split="dev")]
    splits = split([*official, entry(3, "d", "e"), entry(4, "f"), entry(5, "a", "d")])
    assert splits.of == {"0": "train", "1": "test", "2": "dev", "3": "dev", "4": "train"}
    assert "1 speaker(s) are in more than one (b)" in splits.notes[0]
