"""Synthetic speech from Piper."""

import functools
import json
from typing import Any

import numpy as np

from turnloom.media.waveform import Samples
from turnloom.models.hub import model_folder
from turnloom.schemas.clock import SAMPLE_RATE
from turnloom.schemas.errors import UsageError

_VOICES = "rhasspy/piper-voices"
_PEAK = 0.7


def speak(text: str, voice: str = "en_US-john-medium") -> Samples:
    """`text` read aloud, the same every time."""
    import soxr
    from piper import SynthesisConfig

    piper = _load(voice)
    # Piper's noise cannot be seeded per call, so it is switched off.
    config = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, volume=_PEAK)
    sentences = [chunk.audio_float_array for chunk in piper.synthesize(text, config)]
    return soxr.resample(np.concatenate([np.zeros(0, np.float32), *sentences]), piper.config.sample_rate, SAMPLE_RATE)


@functools.cache
def _load(voice: str) -> Any:
    import onnxruntime
    from piper import PiperConfig, PiperVoice

    # en_US-john-medium is kept at en/en_US/john/medium/en_US-john-medium.onnx.
    name = "/".join([voice.partition("_")[0], *voice.split("-"), f"{voice}.onnx"])
    model = model_folder(_VOICES, [name, f"{name}.json"]) / name
    if not model.exists():
        raise UsageError(f"{_VOICES} has no voice {voice}. Names look like en_US-john-medium.")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return PiperVoice(
        session=onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"]),
        config=PiperConfig.from_dict(json.loads(model.with_suffix(".onnx.json").read_bytes())),
    )
