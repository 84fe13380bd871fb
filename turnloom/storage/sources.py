"""Listing and reading input files, on disk or through fsspec."""

import hashlib
import os
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from fsspec.core import url_to_fs

from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Source

OUT_MARKER = ".turnloom"
"""A file of this name marks a folder as an OUT."""
OUT_NAMES = ("cache", "shards", "manifests", "audit", "dataset.json")
"""What Turnloom writes in an OUT. None of it is ever read as input."""

_CHUNK_BYTES = 1 << 22


def is_remote(path: str) -> bool:
    return "://" in path


def absolute(path: str | os.PathLike[str]) -> str:
    path = os.fspath(path)
    return path.rstrip("/") if is_remote(path) else os.path.abspath(os.path.expanduser(path))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _local_source(path: str) -> Source:
    status = os.stat(path)
    return Source(path, status.st_size, str(status.st_mtime_ns))


def _remote_source(path: str, info: dict[str, Any]) -> Source:
    return Source(path, info["size"], str(info.get("ETag") or info.get("etag") or info.get("created")))


def _walk_local(folder: str, ancestors: frozenset[str]) -> Iterator[Source]:
    real = os.path.realpath(folder)
    if real in ancestors:  # A link back up the tree.
        return
    with os.scandir(folder) as scan:
        entries = sorted(scan, key=lambda entry: entry.name)
    if any(entry.name == OUT_MARKER for entry in entries):
        entries = [entry for entry in entries if entry.name not in OUT_NAMES]
    for entry in entries:
        if _is_litter(entry.name):
            continue
        if entry.is_dir():
            yield from _walk_local(entry.path, ancestors | {real})
        elif entry.is_file():
            yield _local_source(entry.path)
        elif entry.is_symlink():  # Listed although broken, so that it is rejected by name.
            yield Source(entry.path, 0, "")


def walk(root: str) -> Iterator[Source]:
    """Every file under the absolute path `root`, or `root` itself if it is a file, in a fixed order.

    Opens none of them. Hidden files and Turnloom's own outputs are left out.
    """
    if is_remote(root):
        fs, path = url_to_fs(root)
        for name, info in sorted(fs.find(path, detail=True).items()):
            if not any(map(_is_litter, name[len(path) :].split("/"))):
                yield _remote_source(root + name[len(path) :], info)
    elif os.path.isdir(root):
        yield from _walk_local(root, frozenset())
    elif os.path.exists(root):
        yield _local_source(root)


def stat(path: str) -> Source:
    """The file at an absolute path. Raises BadInput if there is none."""
    fs, inner = url_to_fs(path)
    if not fs.isfile(inner):
        raise BadInput("missing_file", f"{path}: no such file")
    return _remote_source(path, fs.info(inner)) if is_remote(path) else _local_source(path)


def tar_members(archive: Source) -> Iterator[Source]:
    """The files in an uncompressed tar, from its headers alone. Raises BadInput on reaching damage."""
    fs, path = url_to_fs(archive.path)
    try:
        with fs.open(path, "rb") as file, tarfile.open(fileobj=file, mode="r:") as tar:
            for member in tar:
                if member.isfile() and not any(map(_is_litter, PurePosixPath(member.name).parts)):
                    yield Source(archive.path, member.size, archive.stamp, member.name, member.offset_data)
    except tarfile.TarError as error:
        raise BadInput("corrupt_archive", f"{archive}: not a whole tar file ({error})") from error


def _chunks(source: Source) -> Iterator[bytes]:
    fs, path = url_to_fs(source.path)
    try:
        file = fs.open(path, "rb")
    except FileNotFoundError as error:
        raise BadInput("missing_file", f"{source}: no such file") from error
    with file:
        file.seek(source.offset)
        left = source.size
        while left:
            chunk = file.read(min(left, _CHUNK_BYTES))
            if not chunk:
                raise BadInput("truncated_file", f"{source}: ends {left} bytes early")
            left -= len(chunk)
            yield chunk


def read_bytes(source: Source) -> bytes:
    return b"".join(_chunks(source))


def read_text(source: Source) -> str:
    try:
        return read_bytes(source).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise BadInput("bad_encoding", f"{source}: not UTF-8 text ({error}); save it as UTF-8") from error


def content_hash(source: Source) -> str:
    digest = hashlib.sha256()
    for chunk in _chunks(source):
        digest.update(chunk)
    return digest.hexdigest()[:32]


@contextmanager
def local_path(source: Source) -> Iterator[Path]:
    """The source as a file on disk: itself, or a temporary copy."""
    if source.member is None and not is_remote(source.path):
        yield Path(stat(source.path).path)
        return
    with tempfile.NamedTemporaryFile(suffix=PurePosixPath(source.member or source.path).suffix) as copy:
        copy.writelines(_chunks(source))
        copy.flush()
        yield Path(copy.name)
