"""What every served model shares: a thread for each exchange under way, and replies held to the request."""

import json
import re
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

from turnloom.models.llm.base import Exchange, Llm, Reply, Request, first_lines
from turnloom.schemas.errors import BadInput, TurnloomError
from turnloom.schemas.synth_settings import LlmSettings

T = TypeVar("T")
_THINKING = re.compile(r"\A.*</think>|<think>.*\Z", re.DOTALL)
_JSON_TOKENS = 16


def _as_words(request: Request) -> Request:
    """Servers differ on forced openings and choices, but all take an instruction and a schema."""
    *earlier, last = request.messages
    content = last["content"]
    if request.prefix:
        content += f'\nBegin your reply with "{request.prefix}".'
    if request.choices:
        content += f"\nAnswer with one of: {', '.join(request.choices)}."
        answer = {"answer": {"type": "string", "enum": list(request.choices)}}
        schema = {"type": "object", "properties": answer, "required": ["answer"], "additionalProperties": False}
        request = replace(request, schema=schema, max_tokens=request.max_tokens + _JSON_TOKENS)
    return replace(request, messages=[*earlier, {**last, "content": content}])


def _choice(text: str, choices: Iterable[str]) -> str:
    with suppress(ValueError, LookupError, TypeError):
        text = str(json.loads(text)["answer"])
    fitting = (choice for choice in choices if re.match(rf"\W*{re.escape(choice)}(?!\w)", text, re.IGNORECASE))
    return max(fitting, key=len, default="")


class ServedLlm(Llm):
    def __init__(self, settings: LlmSettings) -> None:
        self._settings = settings

    def _send(self, request: Request) -> Reply:
        raise NotImplementedError

    def check(self) -> None:
        self.complete([Request([{"role": "user", "content": "Say hello."}], max_tokens=16)])

    def _ask(self, request: Request) -> Reply:
        reply = self._send(_as_words(request))
        text, whole = first_lines(_THINKING.sub("", reply.text), request.lines)
        text = _choice(text, request.choices) if request.choices else text
        return replace(reply, text=text, cut_off=reply.cut_off and not whole)

    def _drive(self, exchange: Exchange[T], stopped: threading.Event) -> T:
        try:
            request = next(exchange)
            while not stopped.is_set():
                try:
                    reply = self._ask(request)
                except BadInput as refusal:
                    request = exchange.throw(refusal)
                else:
                    request = exchange.send(reply)
        except StopIteration as end:
            return end.value
        except BadInput as refusal:
            raise TurnloomError(f"{refusal}. Check llm.model.") from None
        raise TurnloomError("The run was stopped.")

    def run(self, exchanges: Iterable[Exchange[T]]) -> Iterator[T]:
        stopped = threading.Event()
        pool = ThreadPoolExecutor(self._settings.concurrency)
        try:
            for future in as_completed([pool.submit(self._drive, exchange, stopped) for exchange in exchanges]):
                yield future.result()
        finally:
            stopped.set()
            pool.shutdown(wait=False, cancel_futures=True)
