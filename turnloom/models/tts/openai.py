"""Any server with OpenAI's speech endpoint, such as those for Kokoro and Zonos."""

import io
from collections.abc import Sequence

import soundfile

from turnloom.models.serving import OpenAiServer, Transient
from turnloom.models.tts.base import Speaker, Take, Tts
from turnloom.schemas.errors import BadInput, UsageError
from turnloom.schemas.synth_settings import TtsSettings


def _read(content: bytes) -> Take:
    try:
        samples, rate = soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
    except soundfile.SoundFileError:
        raise Transient("its reply is not a WAV file") from None
    return Take(samples.mean(axis=1), rate)


class OpenAiTts(Tts):
    def __init__(self, settings: TtsSettings) -> None:
        super().__init__(settings)
        self.threads = settings.concurrency
        self._server = OpenAiServer(settings, "tts")

    def version(self, speakers: Sequence[Speaker]) -> str:
        if any(speaker.reference for speaker in speakers):
            raise UsageError("tts.voices: a speech server takes no reference. Add the voice there, and give its name.")
        return f"openai:{self._settings.model}"

    def say(self, text: str, speaker: Speaker, speed: float, attempt: int) -> Take:
        # The endpoint takes no seed, so a server that always reads alike is asked for another speed.
        body = {"model": self._settings.model, "input": text, "voice": speaker.name, "response_format": "wav"}
        try:
            return self._server.post("audio/speech", body | {"speed": round(speed - 0.02 * attempt, 3)}, _read)
        except BadInput as refusal:
            raise UsageError(f"{refusal} for the voice {speaker.name!r}. Check tts.voices and tts.model.") from None
