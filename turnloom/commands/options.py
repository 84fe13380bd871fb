"""The options that every command shares, and the context in which it runs."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from turnloom.commands.configuration import resolve_settings
from turnloom.pipelines.placement import Placement
from turnloom.pipelines.runner import Runner
from turnloom.recipes import RECIPES
from turnloom.schemas.errors import UsageError
from turnloom.schemas.settings import Settings
from turnloom.storage.blobs import DamagedBlob
from turnloom.storage.filesystems import is_remote
from turnloom.storage.ownership import claim
from turnloom.storage.store import Store

Path = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keyword arguments of every command, named like the command line's options.

    `settings` is `--set`: a mapping such as `{"words.timing": "whisper"}`.
    """

    recipes: Sequence[str] = ()
    config: Path | None = None
    settings: Mapping[str, Any] | None = None
    preset: str | None = None
    workers: int | None = None
    runner: str = "local"
    limit: int | None = None
    dry_run: bool = False
    beam_flags: Sequence[str] = ()

    def __post_init__(self) -> None:
        for recipe in self.recipe_names:
            if recipe not in RECIPES:
                raise UsageError(f"Unknown recipe {recipe!r}. Choose from {', '.join(RECIPES)}.")
        _ = self.placement
        for name, value in (("workers", self.workers), ("limit", self.limit)):
            if value is not None and value < 1:
                raise UsageError(f"{name} must be 1 or more, not {value}.")

    @property
    def recipe_names(self) -> tuple[str, ...]:
        return tuple(sorted({self.recipes} if isinstance(self.recipes, str) else set(self.recipes)))

    @property
    def placement(self) -> Placement:
        return Placement(self.runner, self.workers, tuple(self.beam_flags))

    def resolve(self, base: Settings) -> Settings:
        return resolve_settings(base, self.preset, self.config, self.settings)


@contextmanager
def running(store: Store, options: Options) -> Iterator[Runner]:
    """Holds OUT and a set of workers for one command."""
    if options.runner == "dataflow" and not is_remote(store.root):
        raise UsageError("Dataflow's workers cannot reach this disk. INPUT and OUT must be in buckets.")
    with claim(store), Runner(store, options.placement) as runner:
        try:
            yield runner
        except DamagedBlob as error:
            store.remove([error.args[0]])  # The next run then finds its units missing.
            raise
