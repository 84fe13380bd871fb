"""A shard's checksum and contents, from one pass over it."""

import hashlib
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from turnloom.audit.findings import Finding, Row
from turnloom.storage.store import Store

Place = tuple[int, int]
"""A sample's offset and size in its shard."""
_CHUNK_BYTES = 1 << 16


@dataclass
class Scanned:
    """`moved` says where the samples are that are not where the manifest says, so that they can still be checked."""

    findings: list[Finding] = field(default_factory=list)
    moved: dict[str, Place] = field(default_factory=dict)


class _Hashing:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.digest = file, hashlib.sha256()

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self.digest.update(data)
        return data


def _index(stream: Any, places: dict[str, Place]) -> str | None:
    """Fills `places` as a WebDataset reader would group the members, and tells what would stop one."""
    last = None
    try:
        with tarfile.open(fileobj=stream, mode="r|", bufsize=_CHUNK_BYTES) as tar:
            while member := tar.next():
                key = member.name.partition(".")[0]
                if key != last and key in places:
                    return f"the members of {key} are not together"
                start = places[key][0] if key == last else member.offset
                places[key], last = (start, tar.offset - start), key
    except tarfile.TarError as error:
        return f"it is not a whole tar file ({error})"
    return None


def scan_shard(store: Store, shard: Row, listed: Mapping[str, Place]) -> Scanned:
    path, scanned = shard["path"], Scanned()
    places: dict[str, Place] = {}
    with store.open(path) as file:
        stream = _Hashing(file)
        if damage := _index(stream, places):
            scanned.findings.append(Finding("unreadable", f"{path}: {damage}."))
        while stream.read(_CHUNK_BYTES):
            pass
    if stream.digest.hexdigest() != shard["sha256"]:
        scanned.findings.append(Finding("checksum", f"{path}: its SHA-256 is not that in shards.parquet."))
    scanned.moved = {key: place for key, place in places.items() if listed.get(key, place) != place}
    for keys, fault in (
        (listed.keys() - places.keys(), "listed in samples.parquet, and missing"),
        (places.keys() - listed.keys(), "not listed in samples.parquet"),
        (scanned.moved.keys(), "not at the offset that samples.parquet gives"),
    ):
        if keys:
            scanned.findings.append(Finding("count", f"{path}: {len(keys)} samples are {fault}, such as {min(keys)}."))
    return scanned
