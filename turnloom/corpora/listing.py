"""What the readers share when they list files."""

import posixpath
import re
from typing import Literal

from turnloom.schemas.inputs import Item, Reject, Source, Unit

_AUDIO = "aac|ac3|aif|aifc|aiff|amr|ape|au|caf|flac|gsm|m4a|m4b|mka|mp2|mp3|oga|ogg|opus|sph|spx|w64|wav|weba|wma|wv"
_VIDEO = "3g2|3gp|asf|avi|dv|flv|m2ts|m4v|mkv|mov|mp4|mpeg|mpg|mts|mxf|ogv|ts|vob|webm|wmv"
MEDIA = re.compile(rf"\.({_AUDIO}|{_VIDEO})$", re.IGNORECASE)
STRAY = "not_in_layout"


def suffix(source: Source) -> str:
    return posixpath.splitext(source.member or source.path)[1].lower()


def is_media(source: Source) -> bool:
    return bool(MEDIA.fullmatch(suffix(source)))


def may_be_video(source: Source) -> bool:
    return bool(re.fullmatch(_VIDEO, suffix(source)[1:]))


def relative(source: Source, root: str) -> str:
    """The file's name under INPUT, which stays the same when INPUT moves."""
    return str(source)[len(root) :].lstrip("/") or posixpath.basename(root)


def alone(item: Item) -> Unit:
    return Unit(item.id, (item,))


def reject(item: str, reason: str, detail: str, kind: Literal["error", "filter", "part"] = "error") -> Reject:
    return Reject(item, "list", reason, detail, kind)


def stray(source: Source, root: str) -> Reject:
    """A recording whose name or place is not one that the corpus uses."""
    return reject(relative(source, root), STRAY, f"{source}: not named like this corpus's recordings", "filter")
