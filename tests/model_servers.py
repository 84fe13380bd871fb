"""Loopback stand-ins for model servers, for the faults and the speed that a real one will not show on demand."""

import io
import json
import random
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import soundfile

_THINGS = (
    "apples baskets candles drawers engines feathers gardens hammers islands jackets kettles ladders mirrors napkins "
    "oranges pencils ribbons spoons tables umbrellas violins windows bottles carpets donkeys lemons tickets pillows"
)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server = self.server
        with server.lock:
            server.requests.append((self.path, dict(self.headers), body))
            server.active += 1
            server.peak = max(server.peak, server.active)
        try:
            answer = server.answer(body)
        finally:
            with server.lock:
                server.active -= 1
        status, content, headers = (*answer, {})[:3] if isinstance(answer, tuple) else (200, answer, {})
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        with suppress(OSError):
            self.send_response(status)
            for name, value in {"Content-Length": len(content), **headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, *_):
        pass


@contextmanager
def serving(answer):
    """`answer` takes a request's JSON, and gives content or (status, content[, headers])."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests, server.active, server.peak = answer, [], 0, 0
        server.lock = threading.Lock()
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def completion(text, finish="stop"):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": 7, "completion_tokens": 3}}


def _things(rng, count):
    return " ".join(rng.sample(_THINGS.split(), count))


def obedient_text(prompt, prefix, seed):
    """Lines that keep to the prompt's floor, and mean nothing."""
    rng = random.Random(seed)
    asks = re.search(r"words each\. \w+ asks", prompt)
    rest = _things(rng, 3).capitalize() if prefix.endswith(".") else _things(rng, 3)
    lines = [f"{prefix} {rest}{'?' if asks else '.'}"]
    following = re.search(r", then (.*) responds?\.", prompt)
    for name in re.split(", | and ", following[1]) if following else ():
        lines.append(f"{name}: We have {_things(rng, 3)} and {_things(rng, 3)} here.")
    return "\n".join(lines)


def obedient(body):
    prompt = body["messages"][-1]["content"]
    if schema := body.get("response_format"):
        rng = random.Random(body["seed"])
        names = schema["json_schema"]["schema"]["properties"]["turns"]["items"]["properties"]["speaker"]["enum"]
        count = int(re.search(r"about (\d+) turns", prompt)[1])
        speakers = [names[(n + 1) % len(names)] for n in range(count)]
        turns = [{"speaker": name, "text": f"We have {_things(rng, 6)}", "addressed": False} for name in speakers]
        turns[len(names) - 2]["text"] = f"{names[0]}, where are the {_things(rng, 3)}?"
        return completion(json.dumps({"turns": turns}))
    prefix = re.search(r'Begin your reply with "(.*)"\.', prompt)
    return completion(obedient_text(prompt, prefix[1] if prefix else "Hello", body["seed"]))


def wav(samples, rate):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format="WAV")
    return file.getvalue()
