"""Parquet manifests, written a piece at a time."""

from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from turnloom.schemas.tables import MANIFESTS

_GROUP_ROWS = 1 << 18


def manifest_path(name: str) -> str:
    return f"manifests/{name}.parquet"


def to_table(name: str, rows: Sequence[Sequence[Any]]) -> pa.Table:
    """`rows` hold the manifest's columns in order."""
    schema = MANIFESTS[name]
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def to_stream(name: str, rows: Sequence[Sequence[Any]]) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, MANIFESTS[name]) as writer:
        writer.write_table(to_table(name, rows))
    return sink.getvalue().to_pybytes()


def from_stream(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def write_manifest(name: str, pieces: Iterable[pa.Table], file: BinaryIO) -> None:
    """The bytes depend on the rows alone, not on how they were divided into pieces."""
    held = MANIFESTS[name].empty_table()
    with pq.ParquetWriter(file, MANIFESTS[name]) as writer:
        for piece in pieces:
            held = pa.concat_tables([held, piece])
            while len(held) >= _GROUP_ROWS:
                writer.write_table(held[:_GROUP_ROWS].combine_chunks())
                held = held[_GROUP_ROWS:]
        if len(held):
            writer.write_table(held.combine_chunks())
