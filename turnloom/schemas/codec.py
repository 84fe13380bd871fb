"""Records to and from JSON."""

from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter

T = TypeVar("T")


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def encode(record: Any) -> bytes:
    return _adapter(type(record)).dump_json(record)


def decode(kind: type[T], data: bytes | str) -> T:
    """Raises ValueError if `data` is not such a record."""
    return _adapter(kind).validate_json(data)
