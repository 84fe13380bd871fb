"""Where a command's tasks run. This is kept apart from the settings, which it cannot affect."""

import os
import re
from dataclasses import dataclass
from importlib.util import find_spec

from turnloom.schemas.errors import UsageError

_NEEDS = {"local": None, "dask": ("distributed", "dask"), "dataflow": ("gcsfs", "gcp")}
_DATAFLOW_FLAGS = ("project", "region", "temp_location", "sdk_container_image")
_SECRET = re.compile(r"secret|password|token|access_key|api_key|credential", re.IGNORECASE)
_OURS = ("runner", "direct_running_mode", "direct_num_workers")


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass(frozen=True)
class Placement:
    """`workers` is processes a machine; None is one per core. `flags` are Beam's."""

    runner: str = "local"
    workers: int | None = None
    flags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.runner not in _NEEDS:
            raise UsageError(f"Unknown runner {self.runner!r}. Choose from {', '.join(_NEEDS)}.")
        if (needs := _NEEDS[self.runner]) and not find_spec(needs[0]):
            raise UsageError.lacking(needs[1], f"The runner {self.runner}")
        for name in self._names:
            if _SECRET.search(name):
                raise UsageError(f"--{name} would be copied into the job. Give workers their own credentials.")
            if name in _OURS:
                raise UsageError(f"Turnloom sets Beam's --{name}. Use --runner and --workers, before the --.")
        if self.runner == "dataflow" and (missing := [name for name in _DATAFLOW_FLAGS if not self.has_flag(name)]):
            raise UsageError(f"Dataflow needs these flags after the --: {', '.join(f'--{name}' for name in missing)}.")

    @property
    def _names(self) -> list[str]:
        return [flag[2:].partition("=")[0] for flag in self.flags if flag.startswith("--")]

    def has_flag(self, name: str) -> bool:
        return name in self._names

    @property
    def parallelism(self) -> int:
        """Processes on this machine."""
        return self.workers or available_cores()
