"""Calling a model's server: limits, back-off, and messages that hold no key."""

import os
import random
import threading
from collections.abc import Callable
from time import monotonic, sleep
from typing import Any, TypeVar

from turnloom.schemas.errors import BadInput, TurnloomError
from turnloom.schemas.synth_settings import Served

T = TypeVar("T")
_FIRST_WAIT_S = 0.5
_LONGEST_WAIT_S = 60
_QUOTED = 200


class Transient(Exception):
    """A fault that another try may not meet. `wait_s` is how long the server asked us to hold off."""

    def __init__(self, cause: str, wait_s: float = 0) -> None:
        super().__init__(cause)
        self.wait_s = wait_s


class Limits:
    """Shared by the threads of a process. `group` is the settings' name, and `server` names the other end."""

    def __init__(self, settings: Served, group: str, server: str) -> None:
        self._settings = settings
        self._group = group
        self._server = server
        self._slots = threading.Semaphore(settings.concurrency)
        self._lock = threading.Lock()
        self._next = 0.0

    def _pace(self) -> None:
        with self._lock:
            now = monotonic()
            start = max(now, self._next)
            self._next = start + (60 / self._settings.per_minute if self._settings.per_minute else 0)
        sleep(start - now)

    def call(self, attempt: Callable[[], T]) -> T:
        """A slot is held while backing off, so that a struggling server gets fewer requests."""
        with self._slots:
            tries = 0
            while True:
                self._pace()
                try:
                    return attempt()
                except Transient as fault:
                    if (tries := tries + 1) > self._settings.retries:
                        raise TurnloomError(
                            f"{self._server} failed {tries} time(s) in a row: {fault}. Check the server and the "
                            f"{self._group} settings, then run the same command again: it will resume."
                        ) from None
                    wait_s = _FIRST_WAIT_S * 2 ** (tries - 1) * random.uniform(0.5, 1)
                    sleep(min(max(wait_s, fault.wait_s), _LONGEST_WAIT_S))


class OpenAiServer:
    """The key is that of `TURNLOOM_LLM_KEY` or `TURNLOOM_TTS_KEY`, so one service's key never reaches another."""

    def __init__(self, settings: Served, group: str) -> None:
        import httpx2

        self._variable = f"TURNLOOM_{group.upper()}_KEY"
        self._key = os.environ.get(self._variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise TurnloomError(f"{self._variable} holds characters that no key has. Set it again.")
        self._group = group
        self._timeout_s = settings.timeout_s
        self.name = f"The server at {settings.url}"
        self._limits = Limits(settings, group, self.name)
        self._client = httpx2.Client(
            base_url=str(settings.url),
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=settings.timeout_s,
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=settings.concurrency),
        )

    def post(self, path: str, body: dict[str, Any], read: Callable[[bytes], T]) -> T:
        """`read` raises Transient for a body that it cannot use. A request that is refused raises BadInput."""
        return self._limits.call(lambda: read(self._send(path, body)))

    def _quote(self, text: str) -> str:
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:_QUOTED]

    def _send(self, path: str, body: dict[str, Any]) -> bytes:
        import httpx2

        try:
            response = self._client.post(path, json=body)
        except httpx2.TimeoutException:
            raise Transient(f"no reply within {self._group}.timeout_s={self._timeout_s:g}") from None
        except httpx2.RequestError as error:
            raise Transient(self._quote(str(error) or type(error).__name__)) from None
        if response.is_success:
            return response.content
        status = response.status_code
        if status in (401, 403):  # The body is left out, since some servers quote part of the key.
            fault = f"refused the key in {self._variable}" if self._key else f"needs a key in {self._variable}"
            raise TurnloomError(f"{self.name} {fault} (HTTP {status}). Set it, and run the same command again.")
        said = f"HTTP {status}, {self._quote(response.text)}"
        if status in (408, 409, 429) or status >= 500:
            wait = response.headers.get("retry-after", "")
            raise Transient(said, int(wait) if wait.isdecimal() else 0)
        if status in (400, 413, 422):
            raise BadInput("request_refused", f"{self.name} refused the request ({said})")
        raise TurnloomError(
            f"{self.name} answered {said}. Check {self._group}.model, and {self._group}.url, which usually ends in /v1."
        )
