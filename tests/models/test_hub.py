import http.server
import os
import shutil
import subprocess
import sys
import threading

import pytest

from turnloom.models.hub import cache_dir, model_folder, model_version
from turnloom.schemas.errors import UsageError

TINY = "openai/whisper-tiny"


@pytest.fixture
def hub():
    """Runs a statement against a loopback hub that refuses everything; gives its output and the paths it asked for."""
    asked = []

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            status, code = (403, "GatedRepo") if "gated" in self.path else (404, "RepoNotFound")
            self.send_response(status)
            self.send_header("X-Error-Code", code)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    def run(statement):
        environment = {**os.environ, "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
        command = [sys.executable, "-c", f"from turnloom.models.hub import *; {statement}"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return done.stdout + done.stderr, [path for path in asked if "/models/" in path or "/resolve/" in path]

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield run
        server.shutdown()


def test_a_cached_model_needs_no_network(hub):
    version = model_version(TINY)
    assert (model_folder(TINY, ["tokenizer.json"]) / "tokenizer.json").exists()
    assert hub(f"model_folder('{TINY}', ['tokenizer.json']); print(model_version('{TINY}'))") == (f"{version}\n", [])


@pytest.mark.parametrize(("name", "advice"), [("some/gated", "Accept its terms"), ("some/typo", "Check the spelling")])
def test_a_refused_model_says_what_to_do(hub, name, advice):
    last_line = hub(f"model_version('{name}')")[0].splitlines()[-1]
    assert "UsageError" in last_line and name in last_line and advice in last_line


def test_a_missing_folder_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match="neither a folder"):
        model_folder(str(tmp_path / "absent"), ["*"])


def test_a_folders_version_follows_its_contents_not_its_place(tmp_path):
    folder = tmp_path / "a" / "model"
    folder.mkdir(parents=True)
    (folder / "weights").write_bytes(bytes(10_000_000))
    version = model_version(str(folder))
    assert model_version(str(shutil.copytree(folder, tmp_path / "b" / "model"))) == version
    (folder / "weights").write_bytes(bytes(5_000_000) + b"x" * 100_000 + bytes(4_900_000))
    assert model_version(str(folder)) != version


def test_the_cache_can_be_moved(monkeypatch, tmp_path):
    monkeypatch.setenv("TURNLOOM_CACHE", str(tmp_path))
    assert cache_dir() == tmp_path
