"""Coqui TTS in this process, with a model's own speakers or imitating reference recordings."""

import functools
from collections.abc import Sequence
from contextlib import nullcontext
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from turnloom.models.hub import model_version
from turnloom.models.tts.base import Speaker, Take, Tts
from turnloom.schemas.errors import UsageError
from turnloom.schemas.hashing import stable_hash
from turnloom.schemas.synth_settings import TtsSettings
from turnloom.storage.sources import local_path


class CoquiTts(Tts):
    """`tts.model` is one of Coqui's names, or a folder with `config.json` and `model.pth`."""

    def __init__(self, settings: TtsSettings) -> None:
        super().__init__(settings)
        if not find_spec("TTS"):
            raise UsageError.lacking("coqui", "tts.engine=coqui")
        self._name = str(settings.model)
        self._folder = Path(self._name) if Path(self._name).is_dir() else None

    @functools.cached_property
    def _model(self) -> Any:
        import torch
        from TTS.api import TTS

        torch.set_num_threads(1)
        where = {"model_name": self._name}
        if self._folder:
            where = {"model_path": str(self._folder / "model.pth"), "config_path": str(self._folder / "config.json")}
        try:
            model = TTS(**where, progress_bar=False)
        except Exception as error:  # The library raises nothing narrower.
            raise UsageError(
                f"Coqui could not load tts.model={self._name} ({type(error).__name__}: {error}). Give a name from "
                "`tts --list_models`, or a folder with config.json and model.pth."
            ) from error
        return model.to("cuda") if torch.cuda.is_available() else model

    def speakers(self) -> list[str]:
        return list(self._model.speakers or [self._name])

    def version(self, speakers: Sequence[Speaker]) -> str:
        known = set(self.speakers())
        for speaker in speakers:
            if speaker.reference and not self._model.synthesizer.tts_config.supports_cloning:
                raise UsageError(f"tts.model={self._name} cannot imitate a reference. Try XTTS or YourTTS.")
            if not speaker.reference and speaker.name not in known:
                raise UsageError(
                    f"tts.voices: {self._name} has no speaker {speaker.name!r}, and no reference is given."
                )
        return f"coqui {version('coqui-tts')} {model_version(self._name) if self._folder else self._name}"

    def say(self, text: str, speaker: Speaker, speed: float, attempt: int) -> Take:
        import torch

        model = self._model
        named = speaker.name if model.is_multi_speaker and not speaker.reference else None
        torch.manual_seed(int(stable_hash(text, speaker.name, attempt)[:8], 16))
        with local_path(speaker.reference) if speaker.reference else nullcontext() as reference:
            samples = model.tts(
                text, speaker=named, speaker_wav=reference, language="en" if model.is_multi_lingual else None
            )
        return Take(np.asarray(samples, np.float32), model.synthesizer.output_sample_rate)
