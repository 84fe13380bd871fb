import os
from pathlib import Path

import pytest
from hypothesis import settings

import turnloom  # noqa: F401  Switches telemetry off before a test imports a model library.

os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = os.environ.get("TURNLOOM_TEST_DATA")
    if not folder:
        pytest.skip("set TURNLOOM_TEST_DATA to run on real recordings")
    return Path(folder).resolve()
