"""Samples on their way from a recipe to a shard."""

from dataclasses import dataclass, field

from turnloom.schemas.annotations import Ref
from turnloom.schemas.inputs import Reject, Source, Split
from turnloom.schemas.settings import MixSettings


@dataclass(frozen=True, slots=True)
class Sample:
    """A sample whose media are still in the cache.

    `labels` maps a member's suffix to its bytes. The media are `n_frames` frames of `lips`
    and of the sum of `audio`, from `start_frame`. `bytes` is close to the sample's size in a shard.
    """

    key: str
    recipe: str
    split: Split
    conversation: str
    user: str
    person: str
    variant: str
    start_frame: int
    n_frames: int
    labels: dict[str, Ref]
    audio: tuple[Ref, ...]
    lips: Ref | None
    bytes: int
    mixable: bool = False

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
class Mixing:
    """The noise files, by name, and the samples whose voices a shard's samples are mixed with."""

    settings: MixSettings
    seed: int
    noises: tuple[tuple[str, Source], ...]
    voices: tuple[Sample, ...]


@dataclass(frozen=True, slots=True)
class ShardPlan:
    path: str
    split: Split
    samples: tuple[Sample, ...] = field(repr=False)
    mixing: Mixing | None = None


@dataclass(frozen=True, slots=True)
class ShardRecord:
    """A published shard. `contents` hashes its plan, and `stamp` changes if the file is touched.

    Sample i takes the bytes from `offsets[i]` to `offsets[i + 1]`.
    """

    path: str
    contents: str
    bytes: int
    sha256: str
    stamp: str
    offsets: tuple[int, ...]
