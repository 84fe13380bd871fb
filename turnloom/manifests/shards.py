"""Writes a WebDataset shard by copying from the cache."""

import hashlib
import tarfile
from collections.abc import Iterator

from turnloom.manifests.layout import contents_hash, record_path
from turnloom.media.flac import flac_file
from turnloom.media.lips import lips_mp4
from turnloom.schemas import codec
from turnloom.schemas.annotations import Ref
from turnloom.schemas.clock import BLOCK_FRAMES, STEP_FRAMES, blocks_of
from turnloom.schemas.samples import Sample, ShardPlan, ShardRecord
from turnloom.storage import blobs
from turnloom.storage.store import Store


def _members(store: Store, sample: Sample) -> dict[str, bytes]:
    def blocks(ref: Ref, block_frames: int) -> list[bytes]:
        return blobs.read_blocks(store, ref, blocks_of(sample.start_frame, sample.n_frames, block_frames))

    members = {suffix: blobs.read(store, ref) for suffix, ref in sample.labels.items()}
    members["flac"] = flac_file(blocks(sample.audio, STEP_FRAMES), sample.n_frames)
    if sample.lips:
        members["mp4"] = lips_mp4(blocks(sample.lips, BLOCK_FRAMES), sample.n_frames)
    return members


def _tar(store: Store, plan: ShardPlan) -> Iterator[bytes]:
    """The archive in pieces, so that it is hashed as it is written. Owners and times stay zero."""
    for sample in plan.samples:
        for suffix, data in sorted(_members(store, sample).items()):
            header = tarfile.TarInfo(f"{sample.key}.{suffix}")
            header.size = len(data)
            yield from (header.tobuf(tarfile.USTAR_FORMAT), data, bytes(-len(data) % tarfile.BLOCKSIZE))
    yield bytes(2 * tarfile.BLOCKSIZE)


def write_shard(store: Store, plan: ShardPlan) -> None:
    """Publishes the shard, and then its commit record."""
    digest, size = hashlib.sha256(), 0
    with store.create(plan.path) as file:
        for piece in _tar(store, plan):
            digest.update(piece)
            size += file.write(piece)
    record = ShardRecord(plan.path, contents_hash(plan), size, digest.hexdigest(), store.stamp(plan.path) or "")
    store.write(record_path(plan.path), codec.encode(record))
