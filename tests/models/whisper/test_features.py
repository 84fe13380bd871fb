import numpy as np
import pytest
from faster_whisper.feature_extractor import FeatureExtractor

from turnloom.models.whisper.features import log_mel


@pytest.mark.parametrize("n_mels", [80, 128])
@pytest.mark.parametrize("n_samples", [100, 30_001, 480_000])
def test_features_match_a_whole_padded_window(n_mels, n_samples):
    samples = np.random.default_rng(0).normal(0, 0.1, n_samples).astype(np.float32)
    expected = FeatureExtractor(n_mels)(np.pad(samples, (0, 480_000 - n_samples)), padding=0)
    features = log_mel(samples, n_mels)
    assert np.abs(np.pad(features, ((0, 0), (0, 3000 - features.shape[1])), "edge") - expected).max() < 1e-3
