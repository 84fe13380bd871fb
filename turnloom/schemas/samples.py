"""Samples on their way from a recipe to a shard."""

from dataclasses import dataclass, field

from turnloom.schemas.annotations import Ref
from turnloom.schemas.inputs import Reject, Source, Split
from turnloom.schemas.settings import MixSettings


@dataclass(frozen=True, slots=True)
class Parts:
    """A sample's finished members by suffix, and the cached media that it is cut from. `audio` is summed."""

    members: dict[str, bytes]
    audio: tuple[Ref, ...]
    lips: Ref | None


@dataclass(frozen=True, slots=True)
class Sample:
    """What the driver knows of a sample. `parts` is its pickled `Parts`; `bytes` is close to its size in a shard."""

    key: str
    recipe: str
    split: Split
    conversation: str
    user: str
    person: str
    variant: str
    start_frame: int
    n_frames: int
    parts: Ref
    video: bool
    bytes: int
    mixable: bool = False

    @property
    def folder(self) -> str:
        return f"{self.recipe}-av" if self.video else self.recipe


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
