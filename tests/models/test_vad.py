import numpy as np

from tests.annotators.speech import SECOND, side
from turnloom.models.vad import STEP_MS, speech_probabilities


def test_speech_is_found_alike_in_blocks_of_any_size():
    samples, (line,) = side(5120, (1000, SECOND))
    whole = speech_probabilities([samples])
    np.testing.assert_allclose(speech_probabilities(np.split(samples, 10)), whole, atol=1e-4)
    assert whole[: 900 // STEP_MS].max() < 0.2
    assert whole[1100 // STEP_MS : line.end_ms // STEP_MS].mean() > 0.9
