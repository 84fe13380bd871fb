"""Ids as file names and as fields of space-separated files. Both use percent-encoding, so `unquote` undoes them."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from urllib.parse import unquote

from turnloom.schemas.hashing import stable_hash

_ESCAPE = r"%(?=[0-9A-Fa-f]{2})|[\x00-\x1f\x7f]"
_NOT_IN_FILE = re.compile(rf'{_ESCAPE}|[/\\<>:"|?*~]|^[.\s]')
# pandas, with which pyannote reads RTTM, takes these ids for missing values.
_MISSING = r"^(?=(?:<?NA>?|#NA|#?N/A|n/a|-?NaN|-?nan|NULL|null|None|-?1\.#IND|-?1\.#QNAN)$)."
_NOT_IN_FIELD = re.compile(rf'{_ESCAPE}|\s|^[";]|{_MISSING}')
_LONGEST_STEM_BYTES = 180


def _encode(found: re.Match[str]) -> str:
    return "".join(f"%{byte:02X}" for byte in found[0].encode())


def field(text: str) -> str:
    """`call 7` is `call%207`."""
    return text if text.isalnum() and text[0] not in "Nn" else _NOT_IN_FIELD.sub(_encode, text)


def file_stem(name: str, marked: bool = False) -> str:
    """A visible file's name, less its suffix, that no other id has. One that is `marked`, or cut, ends in a hash."""
    stem = _NOT_IN_FILE.sub(_encode, name).encode()
    if marked or len(stem) > _LONGEST_STEM_BYTES:
        return f"{stem[:_LONGEST_STEM_BYTES].decode(errors='ignore')}~{stable_hash(name)[:16]}"
    return stem.decode()


def folded(stem: str) -> str:
    """Equal for names that are one file on macOS or Windows."""
    return unicodedata.normalize("NFC", stem.casefold())


def match_files(paths: Iterable[str], ids: Iterable[str]) -> dict[str, str]:
    """The id that each relative path stands for, if any: by its `file_stem`, or because it is the id and a suffix."""
    known = set(ids)
    stems = {path: posixpath.splitext(path)[0] for path in paths}
    marks = {stable_hash(name)[:16]: name for name in known} if any("~" in stem for stem in stems.values()) else {}
    matched = {}
    for path, stem in stems.items():
        base = posixpath.basename(stem)
        names = [marks.get(base.rpartition("~")[2], ""), stem if "/" in stem else "", unquote(base), base]
        names += [unicodedata.normalize(form, unquote(base)) for form in ("NFC", "NFD")]
        if name := next((name for name in names if name in known), None):
            matched[path] = name
    return matched
