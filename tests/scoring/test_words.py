import jiwer
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnloom.scoring.words import normalise, reference_words, word_errors

WORDS = st.sampled_from(["a", "b", "c", "the"])


@given(st.lists(WORDS, min_size=1, max_size=30), st.lists(WORDS, max_size=30))
def test_errors_equal_jiwers(reference, hypothesis):
    counts = jiwer.process_words(" ".join(reference), " ".join(hypothesis))
    assert word_errors(reference, hypothesis) == counts.substitutions + counts.deletions + counts.insertions


@pytest.mark.parametrize(("said", "errors"), [("a b", 0), ("a x y z b", 0), ("x a b", 1), ("a x", 1), ("", 2)])
def test_a_masked_stretch_stands_for_any_words(said, errors):
    assert word_errors(["a", None, "b"], said.split()) == errors


def test_doubtful_words_and_masked_runs_become_gaps():
    listed = [("twenty five", 4, False), ("or", 6, True), ("so", 9, False)]
    record = {"language": "en", "words": [{"spoken": s, "frame": f, "doubtful": d} for s, f, d in listed]}
    unknown = np.isin(np.arange(12), [0, 1, 2, 11])
    assert reference_words(record, unknown) == [None, "twenty", "five", None, "so", None]


def test_spelling_is_not_an_error():
    assert normalise("OK, Mm-hmm... [laughs] $25!", "und") == ["okay", "mhm", "twenty", "five", "dollars"]
