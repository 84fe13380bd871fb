"""Against llama.cpp's own server."""

import json
import socket
import subprocess
import time
from contextlib import suppress

import httpx2
import numpy as np
import pytest

from tests.builders import server_program
from turnloom.models.llm import Request
from turnloom.models.llm.convert import Weights, description
from turnloom.models.llm.openai import OpenAiLlm
from turnloom.schemas.errors import TurnloomError
from turnloom.schemas.settings import Settings
from turnloom.schemas.synth_settings import LlmSettings, SynthSettings
from turnloom.synth.pools import make_pools
from turnloom.synth.writing import Commission, write_script

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
KEY = "dummy-key"
PROGRAM = server_program("llama-server")
pytestmark = pytest.mark.skipif(not PROGRAM, reason="run `make servers` to test against llama.cpp")


def write_gguf(path):
    gguf = pytest.importorskip("gguf")
    (config, tokenizer), weights = description(SMALL), Weights(SMALL)
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    ids, special = range(config["vocab_size"]), tokenizer.get_added_tokens_decoder()
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokenizer.id_to_token(id_) for id_ in ids])
    writer.add_token_types([gguf.TokenType.CONTROL if id_ in special else gguf.TokenType.NORMAL for id_ in ids])
    writer.add_token_merges([" ".join(pair) for pair in json.loads(tokenizer.to_str())["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name in (key.removesuffix(".weight") for key in weights.files):
        weight = weights[name]
        if name.endswith(("q_proj", "k_proj")):  # llama.cpp interleaves the halves of each head.
            half = config["hidden_size"] // config["num_attention_heads"] // 2
            weight = weight.reshape(-1, 2, half, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        writer.add_tensor(
            f"{names.get_name(f'model.{name}')}.weight", weight.astype(np.float16) if weight.ndim > 1 else weight
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    model = tmp_path_factory.mktemp("llama") / "small.gguf"
    write_gguf(model)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -t 1 -np 2 -c 4096 --chat-template chatml --api-key {KEY}"
    with subprocess.Popen([PROGRAM, "-m", model, *options.split()], stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(httpx2.TransportError):
                    if httpx2.get(f"http://127.0.0.1:{port}/health").is_success:
                        break
                time.sleep(0.2)
            yield LlmSettings(url=f"http://127.0.0.1:{port}/v1", model="small", concurrency=2, retries=1)
        finally:
            server.kill()
            model.unlink()


def ask(text, tokens, **more):
    return Request([{"role": "user", "content": text}], tokens, **more)


def test_text_structure_and_choices(settings, monkeypatch):
    monkeypatch.setenv("TURNLOOM_LLM_KEY", KEY)
    schema = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"]}
    question = "What is the capital of France?"
    text, cut, structured, choice = OpenAiLlm(settings).complete(
        [
            ask(question, 12),
            ask("Tell a long story.", 3),
            ask(question, 30, schema=schema | {"additionalProperties": False}),
            ask(question, 8, choices=["Paris", "Rome"]),
        ]
    )
    assert "Paris" in text.text and text.prompt_tokens > 8
    assert cut.cut_off and cut.completion_tokens == 3
    assert json.loads(structured.text) == {"city": "Paris"} and choice.text == "Paris"


@pytest.mark.parametrize("writer", ["lines", "whole"])
def test_the_server_accepts_each_writers_requests(settings, writer, monkeypatch):
    """So small a model may well fail the checks, but it must be for what it wrote."""
    monkeypatch.setenv("TURNLOOM_LLM_KEY", KEY)
    chosen = Settings(
        llm=settings, synth=SynthSettings(writer=writer, seconds=15, max_speakers=3, attempts=1, contrast=0)
    )
    ((_, script),) = OpenAiLlm(settings).run([write_script(Commission(0, "a"), make_pools(chosen, 1).planner, chosen)])
    assert min(script.tokens) > 0
    assert script.turns or script.fault[0] not in ("request_refused", "bad_structure")


def test_a_wrong_key(settings, monkeypatch):
    monkeypatch.setenv("TURNLOOM_LLM_KEY", "wrong")
    with pytest.raises(TurnloomError, match="refused the key in TURNLOOM_LLM_KEY"):
        OpenAiLlm(settings).check()
