from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.accuracy import measures, references
from turnloom.models.sphinx import load_sphinx
from turnloom.models.sphinx.graph import build_graph
from turnloom.models.sphinx.lexicon import Lexicon
from turnloom.models.sphinx.model import read_model
from turnloom.models.sphinx.search import forward_backward
from turnloom.models.voice import speak

WORDS = ["we", "moved", "to", "the", "coast", "last", "summer", "because", "of", "my", "job"]
BACKCHANNELS = ["yeah", "okay", "right", "sure", "mhm", "uh-huh"]


@cache
def said(text):
    samples = speak(text)
    loud = np.flatnonzero(np.abs(samples) > 0.02)
    return samples[loud[0] : loud[-1]] / 2


def clip(*parts):
    """Texts and pauses in milliseconds, over faint noise."""
    samples = np.concatenate([said(part) if isinstance(part, str) else np.zeros(16 * part) for part in parts])
    return (samples + np.random.default_rng(0).normal(0, 3e-4, len(samples))).astype(np.float32)


def starts(words):
    return np.array([word.start_ms for word in words])


@pytest.fixture(scope="module")
def sentence():
    return clip(300, " ".join(WORDS), 300)


@pytest.fixture(scope="module")
def lexicon():
    return Lexicon()


def test_words_end_where_a_pause_begins():
    words = load_sphinx().align(clip(700, "good morning", 2000, "come in", 700), ["good", "morning", "come in"])
    first_end = 700 + len(said("good morning")) // 16
    assert words[0].start_ms == pytest.approx(700, abs=60)
    assert words[1].end_ms == pytest.approx(first_end, abs=80)
    assert words[2].start_ms == pytest.approx(first_end + 2000, abs=60)
    assert min(word.confidence for word in words) > 0.5


def test_level_and_earlier_calls_change_nothing(sentence):
    first = load_sphinx().align(sentence, WORDS)
    assert starts(load_sphinx().align(sentence / 50, WORDS)) == pytest.approx(starts(first), abs=2)
    assert load_sphinx().align(sentence, WORDS) == first


def test_digital_silence_around_a_clip_moves_no_word(sentence):
    padded = load_sphinx().align(np.pad(sentence, 16_000), WORDS)
    assert starts(padded) - 1000 == pytest.approx(starts(load_sphinx().align(sentence, WORDS)), abs=20)


@pytest.mark.parametrize("instead", [["university"], [], ["coast", "university"]], ids=["wrong", "missing", "extra"])
def test_a_mistake_is_doubted_and_drags_no_other_word(sentence, instead):
    clean = load_sphinx().align(sentence, WORDS)
    words = load_sphinx().align(sentence, WORDS[:4] + instead + WORDS[5:])
    assert starts(words[:4] + words[-5:]) == pytest.approx(starts(clean[:4] + clean[-5:]), abs=40)
    assert not instead or words[3 + len(instead)].confidence < 0.5


def test_a_neighbours_speech_at_the_edges_moves_no_word(sentence):
    edge = said("absolutely fantastic")[:11_200]
    words = load_sphinx().align(np.concatenate([edge, sentence, edge]), WORDS)
    assert starts(words) - 700 == pytest.approx(starts(load_sphinx().align(sentence, WORDS)), abs=40)


def test_the_words_of_other_audio_are_doubted(sentence):
    words = load_sphinx().align(sentence, ["children", "really", "like", "their", "brand", "new", "school"])
    assert max(word.confidence for word in words) < 0.5


def test_an_unknown_word_is_aligned_by_its_spelling():
    assert not load_sphinx().knows("flibbernaut")
    words = load_sphinx().align(clip(300, "I saw a flibbernaut today", 300), ["i", "saw", "a", "flibbernaut", "today"])
    assert words[3].confidence > 0.5
    assert words[3].end_ms - words[3].start_ms > 350


@pytest.mark.parametrize(
    ("word", "phones"),
    [
        ("turnloom", "T ER N L UW M"),
        ("spr", "S P R"),
        ("th", "TH"),
        ("s", "EH S"),
        ("naïve", "N AY IY V"),
        ("你好", "+SPN+"),
    ],
)
def test_pronunciations(lexicon, word, phones):
    assert tuple(phones.split()) in lexicon.pronounce(word)


def test_no_path(sentence):
    assert load_sphinx().align(sentence, []) == []
    for samples in (sentence[:0], sentence[8000:9600], np.zeros_like(sentence), sentence * np.nan):
        assert load_sphinx().align(samples, WORDS) is None


def test_a_clip_too_long_to_hold_is_refused(sentence):
    assert load_sphinx().align(np.tile(sentence, 40), WORDS * 40) is None


@settings(max_examples=25)
@given(st.integers(0, 30_000), st.integers(1, 12_000), st.lists(st.sampled_from([*WORDS, "", "x y", "ж"]), max_size=5))
def test_words_keep_their_order_inside_any_clip(sentence, start, length, spoken):
    samples = sentence[start : start + length]
    if words := load_sphinx().align(samples, spoken):
        edges = [0, *(edge for word in words for edge in word[:2]), len(samples) // 16]
        assert len(words) == len(spoken)
        assert edges == sorted(edges)
        assert all(word.start_ms < word.end_ms and 0 <= word.confidence <= 1 for word in words)


def test_a_click_in_silence_is_no_word():
    click = np.zeros(16_000, np.float32)
    click[8000] = 1
    assert load_sphinx().align(click, ["hello"])[0].confidence < 0.5


@pytest.mark.parametrize("phrase", ["okay", "right", "sure"])
def test_choose_names_the_phrase(phrase):
    assert load_sphinx().choose(clip(150, phrase, 150), BACKCHANNELS)[0] == phrase


def test_choose_refuses_noise_and_other_words():
    assert load_sphinx().choose(clip(600), BACKCHANNELS) is None
    assert load_sphinx().choose(clip(150, "statistics", 150), BACKCHANNELS) is None


def test_forward_backward_equals_the_textbook_sums():
    graph = build_graph(read_model(), [[("AH",), ("EY",)], [("G", "OW")]])
    n = len(graph.senones)
    likelihoods = np.random.default_rng(0).random((30, n))
    step = np.zeros((n, n))
    np.add.at(step, graph.arcs[:2], graph.arcs[2])
    forward, backward = [graph.initial * likelihoods[0]], [graph.final]
    for frame in range(1, 30):
        forward.append(forward[-1] @ step * likelihoods[frame])
        backward.insert(0, step @ (backward[0] * likelihoods[-frame]))
    expected = np.array(forward) * backward / (forward[-1] @ graph.final)
    assert forward_backward(graph, likelihoods, np.arange(n)) == pytest.approx(expected)


def score(utterances):
    """Percent of starts within 40 and 100 ms, of ends within 50 ms, and of words that are doubted."""
    results = [load_sphinx().align(utterance.samples, utterance.spoken) for utterance in utterances]
    misses = measures.errors(utterances, results)
    doubted = [word.confidence < 0.5 for words in results for word in words]
    return 100 * np.mean([misses[:, 0] <= 40, misses[:, 0] <= 100, misses[:, 1] <= 50, doubted], axis=1)


def test_accuracy_on_timit(data):
    within_40, within_100, ends, doubted = score(references.timit(data))
    assert within_40 >= 93 and within_100 >= 99 and ends >= 94.5 and doubted <= 1


def test_accuracy_on_switchboard(data):
    within_40, within_100, _, doubted = score(references.switchboard(data))
    assert within_40 >= 90 and within_100 >= 97 and doubted <= 3


def test_accuracy_through_a_telephone_and_in_noise(data):
    timit = references.timit(data)[::2]
    noisy = [references.with_noise(timit, sounds) for sounds in (None, references.noises(data))]
    for utterances in (references.through_telephone(timit), *noisy):
        within_40, within_100, *_ = score(utterances)
        assert within_40 >= 90 and within_100 >= 98.5
