import pytest

from tests.builders import description
from turnloom.corpora import CORPORA
from turnloom.manifests.card import card
from turnloom.schemas.settings import Settings


def test_a_build_is_described(built_tones):
    text = card(description(built_tones))
    assert "6 conversation(s), 0.033 hours" in text and "| train | 12 | 0.0" in text
    assert '| words.timing | "given" |' in text and "tokens.delay_ms" not in text
    assert "| Token ids | HuggingFaceTB/SmolLM2-1.7B-Instruct | Apache-2.0 |" in text
    assert "| Recognition |" not in text


@pytest.mark.parametrize("corpus", CORPORA)
def test_each_corpus_has_its_terms(built_tones, corpus):
    text = card(description(built_tones) | {"corpus": corpus})
    assert ("Your recordings" in text) == (corpus in ("folder", "table"))
    if corpus in ("interact", "voxceleb2", "fisher"):
        assert ("landmark model | Non-commercial" in text) == (corpus != "fisher")


def test_synthetic_data_names_its_models_and_voices(built_tones):
    settings = Settings(llm={"test_model": "other|<b>"}, mix={"noise": "musan"}).model_dump()
    models = {"voices": ["en_US-john-medium"]}
    text = card(description(built_tones) | {"corpus": "synth", "settings": settings, "models": models})
    assert "| Scripts | HuggingFaceTB/" in text and r"| Scripts | other\|\<b\> |" in text
    assert "| Voices | Piper: en_US-john-medium |" in text and "| Mixed-in noise | musan |" in text
