"""Settings of the recipe `moderator`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from turnloom.schemas.group import Group, Name

Transcripts = Literal["reference", "recognised", "none"]


class ModeratorSettings(Group):
    paths = ("cast", "recognised")

    cast: Name | None = None
    recognised: Name | None = None
    """Another OUT, built from the same recordings with `words.source=whisper`."""
    transcripts: Transcripts = "reference"
    chunking: Literal["random", "boundary", "fixed"] = "random"
    min_chunk_ms: int = Field(500, ge=40)
    max_chunk_ms: int = 3000
    fixed_chunk_ms: int = Field(2000, ge=40)
    guard_ms: int = Field(80, ge=0, le=500)
    """How far the audio of each chunk trails its times: a voice can be heard before its first aligned word."""
    think: bool = True
    sample_ms: int = Field(180_000, le=180_000, multiple_of=1000)
    context_ms: int = Field(20_000, ge=0, multiple_of=1000)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.max_chunk_ms < 2 * self.min_chunk_ms:
            raise ValueError("max_chunk_ms must be at least twice min_chunk_ms, so that any stretch can be divided")
        if self.sample_ms < self.context_ms + 10_000:
            raise ValueError("sample_ms must be at least 10000 more than context_ms")
        if self.transcripts == "recognised" and not self.recognised:
            raise ValueError(
                "transcripts=recognised needs moderator.recognised, an OUT built with words.source=whisper"
            )
        return self
