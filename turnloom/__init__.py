"""Training shards for spoken-dialogue models that must learn when to speak."""

import os
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from turnloom.schemas.errors import TurnloomError, UsageError

if TYPE_CHECKING:
    from turnloom.commands.building import annotate, build, pack
    from turnloom.commands.demo import demo

__version__ = "0.1.0"
__all__ = ["TurnloomError", "UsageError", "annotate", "build", "demo", "pack"]

_COMMANDS = {
    "annotate": "building",
    "build": "building",
    "pack": "building",
    "synth": "synthesis",
    "cast": "casting",
    "audit": "auditing",
    "export": "exporting",
    "score": "scoring",
    "demo": "demo",
    "doctor": "doctor",
}

# These libraries report usage unless told otherwise before they are imported.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    NNCF_CI="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)


def __getattr__(name: str) -> Any:
    """Imports a command when it is first used, so that a training install needs none of their libraries."""
    if name not in _COMMANDS:
        raise AttributeError(f"module 'turnloom' has no attribute {name!r}")
    if missing := [module for module in ("apache_beam", "pocketsphinx", "tokenizers") if not find_spec(module)]:
        raise UsageError(f'`{name}` needs {missing[0]}. In a clone of Turnloom, run: pip install ".[build]"')
    return getattr(import_module(f"turnloom.commands.{_COMMANDS[name]}"), name)
