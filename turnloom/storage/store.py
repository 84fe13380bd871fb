"""The files under OUT. A file appears under its name only when it is whole."""

import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from fsspec.core import url_to_fs

from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Source
from turnloom.storage.sources import is_remote, stat, walk

SCRATCH = "cache/scratch"
"""Files that matter only while a run lasts."""


class Store:
    """Names are relative to `root`, an absolute path or a URL, and use `/`."""

    def __init__(self, root: str) -> None:
        self.root = root
        self._fs, self._base = url_to_fs(root)

    def __reduce__(self) -> tuple[type["Store"], tuple[str]]:
        return Store, (self.root,)

    def _path(self, name: str) -> str:
        return f"{self._base}/{name}"

    def exists(self, name: str) -> bool:
        return self._fs.exists(self._path(name))

    def stamp(self, name: str) -> str | None:
        """Changes whenever the file does. None if there is no such file."""
        with suppress(BadInput):
            source = stat(f"{self.root}/{name}")
            return f"{source.size}:{source.stamp}"
        return None

    def list(self, folder: str) -> dict[str, Source]:
        return {source.path[len(self.root) + 1 :]: source for source in walk(f"{self.root}/{folder}")}

    def open(self, name: str) -> BinaryIO:
        return self._fs.open(self._path(name), "rb")

    def read(self, name: str, offset: int | None = None, size: int | None = None) -> bytes:
        end = None if size is None else (offset or 0) + size
        return self._fs.cat_file(self._path(name), offset, end)

    @contextmanager
    def create(self, name: str) -> Iterator[BinaryIO]:
        """A file that is published when the block ends without an error."""
        remote = is_remote(self.root)
        draft = Path(tempfile.gettempdir() if remote else self._path(SCRATCH), f"{uuid.uuid4().hex}.part")
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
            if remote:
                self._fs.put_file(str(draft), self._path(name))
            else:
                os.makedirs(os.path.dirname(self._path(name)), exist_ok=True)
                draft.replace(self._path(name))
        finally:
            draft.unlink(missing_ok=True)

    def write(self, name: str, data: bytes) -> None:
        with self.create(name) as file:
            file.write(data)

    def remove(self, names: Iterable[str]) -> None:
        """Also removes the folder that each leaves empty."""
        for name in names:
            with suppress(FileNotFoundError):
                self._fs.rm_file(self._path(name))
            if "/" in name and not is_remote(self.root):
                with suppress(OSError):
                    os.rmdir(os.path.dirname(self._path(name)))
