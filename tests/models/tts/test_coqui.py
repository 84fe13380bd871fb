"""Through Coqui's own API, on tiny models with random weights. They show the interface works, not how it sounds."""

import json

import numpy as np
import pytest
import soundfile

from turnloom.models.tts import Speaker, load_tts
from turnloom.schemas.errors import BadInput, UsageError
from turnloom.schemas.synth_settings import TtsSettings
from turnloom.storage.sources import stat
from turnloom.synth.speech import speak
from turnloom.synth.voices import load_voices

pytest.importorskip("TTS")
TEXT = "Good morning to you all."


def save_vits(folder, speakers=(), **arguments):
    import torch
    from TTS.tts.configs.vits_config import VitsArgs, VitsConfig
    from TTS.tts.models import setup_model

    torch.manual_seed(0)
    small = {"hidden_channels": 16, "num_layers_text_encoder": 1, "upsample_initial_channel_decoder": 32}
    config = VitsConfig(model_args=VitsArgs(init_discriminator=False, **small, **arguments), speakers=list(speakers))
    model = setup_model(config)
    torch.save({"model": model.state_dict()}, folder / "model.pth")
    model.config.save_json(folder / "config.json")
    return TtsSettings(engine="coqui", model=str(folder))


def save_encoder(folder):
    import torch
    from TTS.encoder.configs.speaker_encoder_config import SpeakerEncoderConfig
    from TTS.encoder.utils.generic_utils import setup_encoder_model

    shape = {"model_name": "lstm", "input_dim": 80, "proj_dim": 8, "lstm_dim": 16, "num_lstm_layers": 1}
    training = dict.fromkeys(("num_classes_in_batch", "num_utter_per_class", "num_loader_workers"), 1)
    config = SpeakerEncoderConfig(model_params=shape | {"use_lstm_with_projection": True}, **training)
    torch.save({"model": setup_encoder_model(config).state_dict()}, folder / "encoder.pth")
    config.save_json(folder / "encoder.json")
    return {
        "speaker_encoder_model_path": str(folder / "encoder.pth"),
        "speaker_encoder_config_path": str(folder / "encoder.json"),
    }


def test_a_models_own_speakers(tmp_path):
    settings = save_vits(tmp_path, ["ann", "bob"], use_speaker_embedding=True)
    tts, (ann, bob) = load_tts(settings), load_voices(settings)
    assert tts.version([ann.speaker, bob.speaker]).startswith("coqui ")
    first, again, retake = (tts.say(TEXT, ann.speaker, 1, attempt) for attempt in (0, 0, 1))
    assert first.rate == 22_050 and first.samples.any() and np.array_equal(first.samples, again.samples)
    assert not np.array_equal(first.samples, retake.samples)
    with pytest.raises(BadInput, match="bob failed to say"):
        speak(tts, TEXT, bob, 2)
    with pytest.raises(UsageError, match="no speaker 'cat'"):
        tts.version([Speaker("cat")])
    with pytest.raises(UsageError, match="cannot imitate"):
        tts.version([Speaker("cat", stat(__file__))])


def test_imitating_a_reference(tmp_path):
    (tmp_path / "known.json").write_text(json.dumps({f"{n}.wav": {"name": n, "embedding": [0.1] * 8} for n in "ab"}))
    vectors = {"use_d_vector_file": True, "d_vector_dim": 8, "d_vector_file": [str(tmp_path / "known.json")]}
    settings = save_vits(tmp_path, **vectors, **save_encoder(tmp_path))
    for name, step in (("low", 0.05), ("high", 0.9)):
        soundfile.write(tmp_path / f"{name}.wav", 0.3 * np.sin(step * np.arange(60_000)), 22_050)
    (tmp_path / "voices.csv").write_text("voice,reference\nlow,low.wav\nhigh,high.wav\n")
    settings = settings.model_copy(update={"voices": str(tmp_path / "voices.csv")})
    tts, (low, high) = load_tts(settings), (voice.speaker for voice in load_voices(settings))
    tts.version([low, high])
    # The name seeds the reading, so only the reference differs.
    first, again, other = (tts.say(TEXT, Speaker("x", s.reference), 1, 0).samples for s in (low, low, high))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


def test_a_folder_that_is_no_model(tmp_path):
    with pytest.raises(UsageError, match="could not load"):
        load_voices(TtsSettings(engine="coqui", model=str(tmp_path)))
