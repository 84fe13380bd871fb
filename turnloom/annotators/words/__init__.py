"""Timed words from a work unit's audio and transcripts. `unit.py` holds the order of the steps."""

from typing import Any

from turnloom.annotators.words.unit import Recording, annotate_words
from turnloom.models import mfa, sphinx, vad
from turnloom.models.whisper import whisper_version
from turnloom.schemas.errors import UsageError
from turnloom.schemas.settings import Settings

__all__ = ["Recording", "annotate_words", "check_words", "words_version"]

_VERSION = "words-1"


def words_version(settings: Settings) -> Any:
    """Every setting and model version that affects words. No model is loaded."""
    aligner = mfa.version(settings.mfa) if settings.words.timing == "mfa" else None
    return [_VERSION, settings.words, vad.VERSION, sphinx.VERSION, whisper_version(settings.whisper), aligner]


def check_words(settings: Settings) -> None:
    """Raises UsageError for settings that cannot work."""
    words = settings.words
    if words.source == "whisper" and words.timing == "given":
        raise UsageError("words.timing=given keeps a transcript's times, so it cannot go with words.source=whisper")
    foreign = words.language not in ("auto", "en")
    if foreign and words.timing == "sphinx":
        raise UsageError(
            f"words.timing=sphinx aligns English only. For words.language={words.language}, "
            "set words.timing to auto, whisper or mfa."
        )
    if words.timing == "mfa":
        if foreign and not mfa.can_align(settings.mfa, words.language):
            raise UsageError(
                f"mfa.acoustic_model={settings.mfa.acoustic_model} is English. For words.language={words.language}, "
                "set mfa.acoustic_model and mfa.dictionary to that language's models."
            )
        mfa.check(settings.mfa)
