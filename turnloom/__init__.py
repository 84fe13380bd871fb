"""Training shards for spoken-dialogue models that must learn when to speak."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any

from turnloom.schemas.errors import TurnloomError, UsageError

if TYPE_CHECKING:
    from turnloom.commands.building import annotate as annotate
    from turnloom.commands.building import build as build
    from turnloom.commands.building import pack as pack
    from turnloom.loader.epochs import load as load

__version__ = "0.1.0"

_FUNCTIONS = {
    "annotate": "commands.building",
    "build": "commands.building",
    "pack": "commands.building",
    "synth": "commands.synthesis",
    "cast": "commands.casting",
    "audit": "commands.auditing",
    "export": "commands.exporting",
    "score": "commands.scoring",
    "demo": "commands.demo",
    "doctor": "commands.doctor",
    "load": "loader.epochs",
}
_IN_BASE_INSTALL = ("load", "score", "export", "doctor")
__all__ = ["TurnloomError", "UsageError", *_FUNCTIONS]

# These libraries report usage unless told otherwise before they are imported.
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    OPENVINO_TELEMETRY_OPTOUT="1",
    NNCF_CI="1",
    GCSFS_NO_TELEMETRY="1",
    HF_HUB_DISABLE_TELEMETRY="1",
)


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        """Imports a function when it is first used, so that a training install needs no builder's libraries."""
        if name not in _FUNCTIONS:
            raise AttributeError(f"module 'turnloom' has no attribute {name!r}")
        if name not in _IN_BASE_INSTALL and not all(map(find_spec, ("apache_beam", "pocketsphinx"))):
            raise UsageError.lacking("build", f"`{name}`")
        return getattr(import_module(f"turnloom.{_FUNCTIONS[name]}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        """Importing the subpackage `audit` or `synth` must not hide the function of that name."""
        if name not in _FUNCTIONS or not isinstance(value, ModuleType):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
