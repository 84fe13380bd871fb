"""How an annotator saves a costly intermediate result."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar

T = TypeVar("T")


class Memo(Protocol):
    def __call__(self, key: Any, compute: Callable[[], T]) -> T:
        """The result saved under `key` for this work unit, else that of `compute`, which is then saved.

        `key` is anything `stable_hash` takes, and must hold every input, setting and model version
        that affects the result. The result is JSON data, and always comes back as `json.loads` gives it.
        """
