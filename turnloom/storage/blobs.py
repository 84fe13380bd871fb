"""Many results in one file, so that a million clips do not make millions of objects."""

import hashlib
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from turnloom.schemas.annotations import Ref
from turnloom.schemas.errors import TurnloomError
from turnloom.storage.store import Store

_INDEX = np.dtype([("offset", "<u8"), ("size", "<u4"), ("crc", "<u4")])


class DamagedBlob(TurnloomError):
    """`args[0]` is the blob's name."""

    def __str__(self) -> str:
        return f"{self.args[0]} is damaged or missing. Run `turnloom build` again to make its contents anew."


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class BlobWriter:
    def __init__(self, name: str, file: BinaryIO) -> None:
        self.name = name
        self._file = file

    @property
    def size(self) -> int:
        return self._file.tell()

    def add(self, data: bytes) -> Ref:
        ref = Ref(self.name, self.size, len(data), _digest(data))
        self._file.write(data)
        return ref

    def add_blocks(self, blocks: Iterable[bytes]) -> Ref:
        """Saves blocks so that any run of them can be read alone. The reference is to their index."""
        index = []
        offset = self.size
        for block in blocks:
            index.append((offset, len(block), zlib.crc32(block)))
            offset += self._file.write(block)
        return self.add(np.array(index, _INDEX).tobytes())


@contextmanager
def new_blob(store: Store, folder: str) -> Iterator[BlobWriter]:
    """Its name is unique, so that two tries at the same work never write the same file."""
    name = f"{folder}/{uuid.uuid4().hex}.blob"
    with store.create(name) as file:
        yield BlobWriter(name, file)


def _read_range(store: Store, blob: str, offset: int, size: int) -> bytes:
    try:
        return store.read(blob, offset, size)
    except FileNotFoundError as error:
        raise DamagedBlob(blob) from error


def read(store: Store, ref: Ref) -> bytes:
    data = _read_range(store, ref.blob, ref.offset, ref.size)
    if _digest(data) != ref.digest:
        raise DamagedBlob(ref.blob)
    return data


def block_sizes(store: Store, ref: Ref) -> NDArray[np.uint32]:
    return np.frombuffer(read(store, ref), _INDEX)["size"]


def read_blocks(store: Store, ref: Ref, part: slice) -> list[bytes]:
    """Some consecutive blocks, or as many of them as there are."""
    index = np.frombuffer(read(store, ref), _INDEX)[part].tolist()
    if not index:
        return []
    origin = index[0][0]
    data = _read_range(store, ref.blob, origin, index[-1][0] + index[-1][1] - origin)
    blocks = [data[offset - origin : offset - origin + size] for offset, size, _ in index]
    if list(map(zlib.crc32, blocks)) != [crc for _, _, crc in index]:
        raise DamagedBlob(ref.blob)
    return blocks
