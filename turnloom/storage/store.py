"""The files under OUT. A file appears under its name only when it is whole."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Source
from turnloom.storage.filesystems import filesystem, is_remote
from turnloom.storage.sources import stat, walk

SCRATCH = "cache/scratch"
"""Files that matter only while a run lasts."""

_PARALLEL_REQUESTS = 32


@dataclass(frozen=True)
class Store:
    """Names are relative to `root`, an absolute path or a URL, and use `/`."""

    root: str

    def _path(self, name: str) -> str:
        if ".." in name.split("/"):
            raise ValueError(f"{name} lies outside {self.root}")
        return f"{self.root}/{name}"

    def exists(self, name: str) -> bool:
        return self.stamp(name) is not None

    def stamp(self, name: str) -> str | None:
        """Changes whenever the file does. None if there is no such file."""
        with suppress(BadInput):
            source = stat(self._path(name))
            return f"{source.size}:{source.stamp}"
        return None

    def list(self, folder: str) -> dict[str, Source]:
        return {source.path[len(self.root) + 1 :]: source for source in walk(self._path(folder))}

    def open(self, name: str) -> BinaryIO:
        with filesystem(self._path(name)) as (fs, path):
            return fs.open(path, "rb")

    def read(self, name: str, offset: int | None = None, size: int | None = None) -> bytes:
        if size == 0:
            return b""
        with filesystem(self._path(name)) as (fs, path):
            return fs.cat_file(path, start=offset, end=None if size is None else (offset or 0) + size)

    def read_many(self, names: Sequence[str]) -> Iterator[bytes]:
        if not is_remote(self.root):
            yield from map(self.read, names)
            return
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
            for start in range(0, len(names), 8 * _PARALLEL_REQUESTS):
                yield from threads.map(self.read, names[start : start + 8 * _PARALLEL_REQUESTS])

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """A file that is published when the block ends without an error."""
        remote, target = is_remote(self.root), self._path(name)
        draft = Path(tempfile.gettempdir() if remote else self._path(SCRATCH), f"{uuid.uuid4().hex}.part")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
            if remote:
                with filesystem(target) as (fs, path):
                    fs.put_file(str(draft), path)
            else:
                os.makedirs(os.path.dirname(target), exist_ok=True)
                draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as file:
            file.write(data)

    def _remove(self, name: str) -> None:
        with suppress(FileNotFoundError), filesystem(self._path(name)) as (fs, path):
            fs.rm_file(path)
        if name.startswith("shards/") and not is_remote(self.root):
            with suppress(OSError):  # The folder goes with its last shard.
                os.rmdir(os.path.dirname(self._path(name)))

    def remove(self, names: Iterable[str]) -> None:
        with ThreadPoolExecutor(_PARALLEL_REQUESTS if is_remote(self.root) else 1) as threads:
            for _ in threads.map(self._remove, names):
                pass

    def clear(self, folder: str) -> None:
        if is_remote(self.root):
            self.remove(self.list(folder))
        else:
            shutil.rmtree(self._path(folder), ignore_errors=True)
