"""What the readers share when they read an item."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import SequenceMatcher
from typing import Any

from turnloom.schemas.clock import to_ms
from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Source
from turnloom.storage.sources import local_path, read_text

Times = tuple[int, int] | None


@contextmanager
def parsing(source: Source, reason: str = "bad_transcript") -> Iterator[None]:
    """Turns what goes wrong on JSON of an unexpected shape into BadInput."""
    try:
        yield
    except KeyError as error:
        raise BadInput(reason, f"{source}: an entry lacks the field {error}") from error
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError, RecursionError) as error:
        raise BadInput(reason, f"{source}: not the corpus's JSON ({error})") from error


def read_json(source: Source) -> Any:
    return json.loads(read_text(source))


def carry_times(words: Sequence[str], timed: Sequence[str], times: Sequence[Times]) -> tuple[Times, ...]:
    """Times for `words`, from another version of the same line, wherever the two agree but for case and punctuation."""
    carried: list[Times] = [None] * len(words)
    bare = ([re.sub(r"\W", "", word.lower()) for word in version] for version in (words, timed))
    for ours, theirs, size in SequenceMatcher(None, next(bare), next(bare), autojunk=False).get_matching_blocks():
        carried[ours : ours + size] = times[theirs : theirs + size]
    return tuple(carried)


def duration_ms(source: Source) -> int | None:
    """The length that a recording's header states, if it states one."""
    import av

    with local_path(source) as path:
        try:
            with av.open(str(path), metadata_errors="ignore") as container:
                return to_ms(container.duration / av.time_base) if container.duration else None
        except av.FFmpegError as error:
            raise BadInput("corrupt_file", f"{source}: cannot be opened ({error.strerror})") from error
