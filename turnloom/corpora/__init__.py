"""A reader per corpus. Listing runs on the driver and opens no media; reading runs on a worker."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Protocol

from turnloom.corpora import (
    ami,
    audioset,
    fisher,
    folder,
    harper_valley,
    interact,
    lhotse,
    librispeech,
    lrs2,
    notsofar,
    table,
    text,
    voxceleb2,
)
from turnloom.corpora.listing import STRAY, relative, suffix
from turnloom.schemas.errors import BadInput, UsageError
from turnloom.schemas.inputs import Conversation, Item, Reject, Unit
from turnloom.schemas.settings import Settings
from turnloom.storage.sources import absolute, walk

READERS_VERSION = "1"
"""Changes whenever an unchanged item would be read differently."""

_FILES_DESCRIBED = 5000
_SURROGATE = re.compile(r"[\ud800-\udfff]")
"""From a file name in another encoding, or from half of a pair in JSON."""


class Reader(Protocol):
    """A corpus's module. `LAYOUT` tells a person what it looks for; `PATTERN` finds a path that is typical of it."""

    LAYOUT: str
    PATTERN: re.Pattern[str]

    def list_items(self, root: str, settings: Settings) -> Iterator[Unit | Reject]: ...

    def read(self, item: Item) -> Conversation: ...


# The most particular layout comes first, because the first that fits is the one suggested.
CORPORA: dict[str, Reader] = {
    "fisher": fisher,
    "interact": interact,
    "voxceleb2": voxceleb2,
    "harper-valley": harper_valley,
    "ami": ami,
    "notsofar": notsofar,
    "lrs2": lrs2,
    "librispeech": librispeech,
    "audioset": audioset,
    "lhotse": lhotse,
    "folder": folder,
    "table": table,
    "text": text,
}


def list_corpus(name: str, root: str, settings: Settings) -> Iterator[Unit | Reject]:
    """Everything under `root`, in a fixed order. Raises UsageError if the corpus is unknown or is not there."""
    root = absolute(root)
    if name not in CORPORA:
        raise UsageError(f"Unknown corpus {name!r}. Choose from {', '.join(CORPORA)}. {_describe(name, root)}")
    entries = _entries(CORPORA[name], root, settings)
    strays: list[Reject] = []
    for entry in entries:
        if not (isinstance(entry, Reject) and entry.reason == STRAY):
            return chain(strays, [entry], entries)
        strays.append(entry)
    raise UsageError(f"Found nothing to read as {name}. Looked for {CORPORA[name].LAYOUT}. {_describe(name, root)}")


def read_item(name: str, item: Item) -> Conversation:
    """Raises BadInput."""
    conversation = CORPORA[name].read(item)
    texts = [conversation.text]
    for track in conversation.tracks:
        texts += [track.speaker, track.person, track.role, *(line.text for line in track.lines or ())]
    if bad := next((text for text in texts if text and _SURROGATE.search(text)), None):
        file = next(iter(item.files.values()))
        raise BadInput("bad_encoding", f"{file}: {bad[:100]!r} is not Unicode text; save it as UTF-8")
    return conversation


def _well_named(unit: Unit) -> Iterator[Unit | Reject]:
    if bad := [item for item in unit.items if _SURROGATE.search(item.id)]:
        yield from (Reject(item.id, "list", "bad_encoding", f"{item.id}: the name is not UTF-8") for item in bad)
        items = tuple(item for item in unit.items if item not in bad)
        yield from [Unit(items[0].id, items)] if items else []
    else:
        yield unit


def _entries(reader: Reader, root: str, settings: Settings) -> Iterator[Unit | Reject]:
    try:
        for entry in reader.list_items(root, settings):
            yield from _well_named(entry) if isinstance(entry, Unit) else [entry]
    except BadInput as error:  # A table that the whole listing depends on.
        raise UsageError(error.detail) from error


def _describe(name: str, root: str) -> str:
    files = list(islice(walk(root), _FILES_DESCRIBED))
    if not files:
        return f"{root} is empty or does not exist."
    counts = Counter(suffix(file) or "without a suffix" for file in files)
    kinds = ", ".join(f"{count} {kind}" for kind, count in counts.most_common(5))
    commonest = counts.most_common(1)[0][0]
    example = relative(next((file for file in files if suffix(file) == commonest), files[0]), root)
    text = f"{root} holds {'at least ' * (len(files) == _FILES_DESCRIBED)}these files: {kinds}, such as {example}."
    for other, reader in CORPORA.items():
        if other != name and any(reader.PATTERN.search(file.path) for file in files):
            return f"{text} Try the corpus {other}."
    return text
