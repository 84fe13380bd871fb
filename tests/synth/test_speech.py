import json
import random
from dataclasses import replace

import numpy as np
import pytest

from turnloom.formats.text import spoken_forms
from turnloom.models.sphinx import load_sphinx
from turnloom.models.tts import Speaker, Take, load_tts
from turnloom.models.tts.piper import voice_file
from turnloom.schemas.errors import BadInput, UsageError
from turnloom.schemas.synth_settings import TtsSettings
from turnloom.synth.plans import Person
from turnloom.synth.speech import LEVEL, finish, gender_of, speak
from turnloom.synth.voices import Voice, cast_voices, load_voices, widened

JOHN, LINDA = Speaker("en_US-john-medium"), Speaker("en_US-ljspeech-medium")
TEXT = "Well, most of the 25 tents are in the garage. Bring a hammer!"


@pytest.fixture(scope="module")
def piper():
    return load_tts(TtsSettings())


@pytest.fixture(scope="module")
def take(piper):
    return piper.say(TEXT, JOHN, 1.0, 0)


@pytest.mark.parametrize("voice", [Voice(JOHN), Voice(LINDA, pitch=1.11, rate=1.05)])
def test_pipers_word_times_agree_with_the_aligner(piper, voice):
    sound = speak(piper, TEXT, voice, 1)
    aligned = load_sphinx().align(sound.samples, spoken_forms(TEXT.split()))
    sure = np.array([word.confidence > 0.5 for word in aligned])
    errors = np.abs(np.array(sound.words) - [word[:2] for word in aligned])[sure]
    assert sound.given and sure.mean() > 0.9 and np.median(errors) < 30 and errors.max() < 100


def test_a_long_rest_between_sentences_is_shortened(piper):
    text = "Right, that's decided. We will prioritize our tasks."
    sound = speak(piper, text, Voice(JOHN), 1)
    aligned = load_sphinx().align(sound.samples, spoken_forms(text.split()))
    assert 300 < sound.words[3].start_ms - sound.words[2].end_ms < 500
    assert [word.start_ms for word in sound.words] == pytest.approx([word.start_ms for word in aligned], abs=100)


def test_levels_are_matched(take):
    for gain in (0.02, 1):
        sound = finish(replace(take, samples=take.samples * gain), TEXT)
        inside = np.concatenate([sound.samples[16 * start : 16 * end] for start, end in sound.words])
        assert inside.std() == pytest.approx(LEVEL, rel=0.1)


def test_a_take_without_times_is_aligned(take):
    sound = finish(Take(np.pad(take.samples, 30_000), take.rate), TEXT)
    assert not sound.given and len(sound.words) == len(TEXT.split()) and sound.words[0].start_ms < 150


FAULTS = {
    "silence": lambda s, _: np.zeros_like(s),
    "nothing": lambda s, _: s[:0],
    "not a number": lambda s, _: s * np.float32("nan"),
    "half": lambda s, _: s[: len(s) // 2],
    "no last word": lambda s, words: s[: words[-1][0]],
    "a hole": lambda s, words: np.insert(s, words[4][0], np.zeros(40_000)),
    "backwards": lambda s, _: s[::-1].copy(),
    "noise": lambda s, _: np.random.default_rng(0).normal(0, 0.1, len(s)).astype(np.float32),
    "said twice": lambda s, _: np.tile(s, 2),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_bad_takes_are_caught(take, fault):
    with pytest.raises(BadInput):
        finish(Take(FAULTS[fault](take.samples, take.words), take.rate), TEXT)


def test_a_timed_take_that_loses_its_end_is_caught(take):
    with pytest.raises(BadInput):
        finish(replace(take, samples=take.samples[: take.words[-1][0] - 1000]), TEXT)


def test_gender_is_heard_where_the_pool_omits_it(piper):
    assert [gender_of(piper, speaker) for speaker in (JOHN, LINDA)] == ["male", "female"]
    people = [Person("Anna", "female", None, None), Person("Ben", "male", None, None)]
    for seed in range(5):
        cast = cast_voices(people, [Voice(JOHN), Voice(LINDA)], random.Random(seed), lambda s: gender_of(piper, s))
        assert (cast["Anna"].speaker, cast["Ben"].speaker) == (LINDA, JOHN)


def test_voices_differ_and_fit():
    voices = load_voices(TtsSettings())
    people = [Person(str(n), ("female", "male")[n % 2], "senior", "gb") for n in range(6)]
    cast = cast_voices(people, widened(voices), random.Random(0), None)
    assert len({voice.person for voice in cast.values()}) == 6 and cast["0"].accent == "gb"
    assert all((cast[person.name].gender, cast[person.name].age) == (person.gender, "senior") for person in people)
    crowded = cast_voices(people, widened([voices[0], voices[-1]]), random.Random(0), None)
    assert len({(voice.person, voice.pitch) for voice in crowded.values()}) == 6


def test_a_many_speaker_model(tmp_path):
    """Made from a served voice by giving it the input that many-speaker models have, wired to its speed."""
    import onnx
    from onnx import TensorProto, helper

    file = voice_file(JOHN.name)
    model = onnx.load(file)
    for node in model.graph.node:
        node.input[:] = [{"scales": "own_scales", "sid": "unused"}.get(name, name) for name in node.input]
    next(tensor for tensor in model.graph.initializer if tensor.name == "sid").name = "unused"
    model.graph.input.append(helper.make_tensor_value_info("sid", TensorProto.INT64, [1]))
    model.graph.initializer.append(helper.make_tensor("speeds", TensorProto.FLOAT, [2], [1, 1.5]))
    model.graph.node.insert(0, helper.make_node("Mul", ["scales", "speed"], ["own_scales"]))
    model.graph.node.insert(0, helper.make_node("Gather", ["speeds", "sid"], ["speed"]))
    onnx.save(model, tmp_path / "many.onnx")
    config = json.loads(file.with_suffix(".onnx.json").read_bytes())
    config |= {"num_speakers": 2, "speaker_id_map": {"3922": 0, "8699": 1}}
    (tmp_path / "many.onnx.json").write_text(json.dumps(config))
    settings = TtsSettings(model=str(tmp_path / "many.onnx"))
    first, second = (speak(load_tts(settings), "Good morning.", voice, 1) for voice in load_voices(settings))
    assert len(second.samples) > 1.2 * len(first.samples)
    with pytest.raises(UsageError, match="no speaker '1'"):
        load_tts(settings).version([Speaker("1")])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name\na", "needs the columns voice"),
        ("voice,age\na,41", "line 2: '41' is none of young"),
        ("voice\na\na", "twice"),
        ("voice,reference\na,gone.wav", "gone.wav: no such file"),
    ],
)
def test_a_bad_table_of_voices(tmp_path, table, message):
    (tmp_path / "voices.csv").write_text(table)
    with pytest.raises(UsageError, match=f"tts.voices: .*{message}"):
        load_voices(TtsSettings(voices=str(tmp_path / "voices.csv")))
