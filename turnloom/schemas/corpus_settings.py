"""Settings that belong to one corpus's reader."""

from typing import Literal

from turnloom.schemas.group import Group, Name


class AmiSettings(Group):
    partition: Literal["full-corpus-asr", "full-corpus", "scenario-only"] = "full-corpus-asr"


class AudioSetSettings(Group):
    paths = ("captions",)

    captions: Name | None = None
