"""Fixed speech for calibration, checks and the demo."""

import numpy as np

from turnloom.media.waveform import Samples
from turnloom.models.tts.piper import load_voice
from turnloom.schemas.clock import SAMPLE_RATE

_PEAK = 0.7


def speak(text: str, voice: str = "en_US-john-medium") -> Samples:
    """`text` read aloud, the same every time."""
    import soxr
    from piper import SynthesisConfig

    piper = load_voice(voice)
    # Piper's noise cannot be seeded per call, so it is switched off.
    config = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, volume=_PEAK)
    sentences = [chunk.audio_float_array for chunk in piper.synthesize(text, config)]
    return soxr.resample(np.concatenate([np.zeros(0, np.float32), *sentences]), piper.config.sample_rate, SAMPLE_RATE)
