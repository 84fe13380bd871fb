"""Annotations under OUT. A result exists when the commit record beside its blob does."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from turnloom.schemas import codec
from turnloom.schemas.annotations import Ref, UnitResult
from turnloom.schemas.hashing import stable_hash
from turnloom.storage import blobs
from turnloom.storage.blobs import BlobWriter, DamagedBlob
from turnloom.storage.store import Store

T = TypeVar("T")
ANNOTATIONS = "cache/annotations"


@dataclass(frozen=True, slots=True)
class Commit:
    blob: str
    size: int
    units: tuple[UnitResult, ...]


def commit(store: Store, blob: str, size: int, units: Iterable[UnitResult]) -> None:
    store.write(blob.removesuffix(".blob") + ".json", codec.encode(Commit(blob, size, tuple(units))))


class CacheIndex:
    """The driver's view of every commit record."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._commits: dict[str, Commit] = {}
        self._units: dict[str, list[UnitResult]] = defaultdict(list)
        self._whole: set[str] = set()
        self.refresh()

    def refresh(self) -> None:
        files = self._store.list(ANNOTATIONS)
        for name in files:
            if name.endswith(".json") and name not in self._commits:
                with suppress(ValueError):  # A damaged record commits nothing.
                    self._commits[name] = record = codec.decode(Commit, self._store.read(name))
                    for unit in record.units:
                        self._units[unit.id].append(unit)
        self._whole = {c.blob for c in self._commits.values() if c.blob in files and files[c.blob].size == c.size}

    def result(self, unit: str, fingerprint: str) -> UnitResult | None:
        for result in self._units.get(unit, ()):
            refs = [*result.saved.values(), *(entry.annotation for entry in result.entries)]
            if result.fingerprint == fingerprint and all(ref.blob in self._whole for ref in refs):
                return result
        return None

    def saved(self, unit: str) -> dict[str, Ref]:
        """Every costly result that any earlier run saved for the unit."""
        results = self._units.get(unit, ())
        return {key: ref for result in results for key, ref in result.saved.items() if ref.blob in self._whole}

    def remove_uncommitted(self) -> None:
        """Blobs that a killed run left without a record, or that no longer have their recorded size."""
        names = self._store.list(ANNOTATIONS)
        self._store.remove(name for name in names if name.endswith(".blob") and name not in self._whole)


class UnitCache:
    """A worker's view of one unit's costly results. Calling it makes it a `Memo`."""

    def __init__(self, store: Store, blob: BlobWriter, earlier: dict[str, Ref]) -> None:
        self._store = store
        self._earlier = earlier
        self._values: dict[str, bytes] = {}
        self.blob = blob
        self.saved: dict[str, Ref] = {}

    def __call__(self, key: Any, compute: Callable[[], T]) -> T:
        name = stable_hash(key)
        if name not in self._values and name in self._earlier:
            with suppress(DamagedBlob):
                self._values[name] = blobs.read(self._store, self._earlier[name])
                self.saved[name] = self._earlier[name]
        if name not in self._values:
            self._values[name] = json.dumps(compute()).encode()
            self.saved[name] = self.blob.add(self._values[name])
        return json.loads(self._values[name])
