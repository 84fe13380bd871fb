"""Any server with OpenAI's chat completions, such as vLLM or llama.cpp."""

import json
from typing import Any

from turnloom.models.llm.base import Reply, Request
from turnloom.models.llm.served import ServedLlm
from turnloom.models.serving import OpenAiServer, Transient
from turnloom.schemas.synth_settings import LlmSettings


def _read(content: bytes) -> Reply:
    try:
        body = json.loads(content)
        choice, usage = body["choices"][0], body.get("usage") or {}
        tokens = int(usage.get("prompt_tokens", 0)), int(usage.get("completion_tokens", 0))
        return Reply(choice["message"].get("content") or "", choice.get("finish_reason") == "length", *tokens)
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Transient("its reply is not a chat completion") from None


class OpenAiLlm(ServedLlm):
    def __init__(self, settings: LlmSettings) -> None:
        super().__init__(settings)
        self._server = OpenAiServer(settings, "llm")

    def _send(self, request: Request) -> Reply:
        body: dict[str, Any] = {
            "model": self._settings.model,
            "messages": list(request.messages),
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.seed,
        }
        if request.schema:
            schema = {"name": "reply", "strict": True, "schema": request.schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return self._server.post("chat/completions", body, _read)
