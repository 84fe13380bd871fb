"""Hashes that are the same in every process and on every run."""

import dataclasses
import hashlib
import json
from typing import Any

from pydantic import BaseModel


def _unpack(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump()
    return [getattr(value, field.name) for field in dataclasses.fields(value)]


def plain(value: Any) -> Any:
    """The value as JSON data."""
    return json.loads(json.dumps(value, default=_unpack))


def stable_hash(*parts: Any) -> str:
    """128 bits, in hex, of JSON data, dataclasses and settings."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=_unpack).encode()).hexdigest()[:32]
