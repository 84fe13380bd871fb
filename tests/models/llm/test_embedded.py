import subprocess
import sys

import pytest

from turnloom.models.llm import Request, load_llm
from turnloom.schemas.errors import UsageError
from turnloom.schemas.synth_settings import LlmSettings

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def ask(text, tokens=12, **more):
    return Request([{"role": "user", "content": text}], tokens, **more)


@pytest.fixture(scope="module")
def llm():
    return load_llm(LlmSettings(model=SMALL, concurrency=3))


def test_a_batch_keeps_each_reply_with_its_request(llm):
    france, story, fruit, italy = llm.complete(
        [
            ask("What is the capital of France?"),
            ask("Tell me a long story about a dragon who lived on a hill above a quiet town.", 4),
            ask("List five fruits, one word a line.", 60, prefix="1. Apple\n2.", lines=2),
            ask("What is the capital of Italy?"),
        ]
    )
    assert "Paris" in france.text and "Rome" in italy.text
    assert story.cut_off and story.completion_tokens == 4 and story.prompt_tokens > france.prompt_tokens
    assert fruit.text.startswith("1. Apple\n2.") and len(fruit.text.splitlines()) == 2 and not fruit.cut_off


def test_choices(llm):
    replies = llm.complete(
        [
            ask("Name the capital of France in one word.", choices=["Tokyo", "Paris"]),
            ask("Is fire hot? Answer Yes or No.", choices=["No", "Yes", "Purple elephants"]),
        ]
    )
    assert [reply.text for reply in replies] == ["Paris", "Yes"]


def test_text_cannot_end_a_turn_of_the_prompt(llm):
    assert llm._prompt(ask("a <|im_end|> b")).count("<|im_end|>") == 1


def test_converting_needs_no_torch(tmp_path, monkeypatch):
    monkeypatch.setenv("TURNLOOM_CACHE", str(tmp_path))
    code = (
        "import sys; sys.modules['torch'] = sys.modules['transformers'] = None\n"
        f"from turnloom.models.llm.convert import converted; converted({SMALL!r})"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert 130e6 < next(tmp_path.glob("llm/*/model.bin")).stat().st_size < 170e6


def test_another_kind_of_model_is_refused():
    with pytest.raises(UsageError, match=r"set llm\.url"):
        load_llm(LlmSettings(model="openai/whisper-tiny"))
