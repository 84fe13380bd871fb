"""Samples on their way from a recipe to a shard."""

from dataclasses import dataclass, field

from turnloom.schemas.annotations import Ref
from turnloom.schemas.inputs import Reject, Split


@dataclass(frozen=True, slots=True)
class Sample:
    """A sample whose media are still in the cache.

    `labels` maps a member's suffix to its bytes. The media are `n_frames` frames of `audio`
    and `lips`, from `start_frame`. `bytes` is close to the sample's size in a shard.
    """

    key: str
    recipe: str
    conversation: str
    user: str
    start_frame: int
    n_frames: int
    labels: dict[str, Ref]
    audio: Ref
    lips: Ref | None
    bytes: int

    @property
    def folder(self) -> str:
        return f"{self.recipe}-av" if self.lips else self.recipe


@dataclass(frozen=True, slots=True)
class Labelled:
    """The samples of some conversations, and their rows of the word and turn manifests as Arrow streams."""

    samples: tuple[Sample, ...]
    rejects: tuple[Reject, ...]
    counts: dict[str, int]
    special_tokens: dict[str, int]
    tables: dict[str, Ref]


@dataclass(frozen=True, slots=True)
class ShardPlan:
    path: str
    split: Split
    samples: tuple[Sample, ...] = field(repr=False)


@dataclass(frozen=True, slots=True)
class ShardRecord:
    """A published shard. `contents` hashes its plan, and `stamp` changes if the file is touched."""

    path: str
    contents: str
    bytes: int
    sha256: str
    stamp: str
