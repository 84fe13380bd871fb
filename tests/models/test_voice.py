import numpy as np
import pytest

from turnloom.models.voice import speak
from turnloom.schemas.errors import UsageError


def test_speech_does_not_depend_on_earlier_calls():
    first = speak("Good morning.")
    speak("Something else.")
    assert np.array_equal(speak("Good morning."), first)
    assert first.dtype == np.float32 and 8000 < len(first) < 32000 and 0.1 < np.abs(first).max() < 1


def test_no_text_is_no_sound():
    assert len(speak("")) == 0


def test_an_unknown_voice_is_a_usage_error():
    with pytest.raises(UsageError, match="No Piper voice nobody"):
        speak("Hello.", "nobody")
