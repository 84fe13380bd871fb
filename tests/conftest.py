import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

import turnloom
from tests.builders import GIVEN, tone_calls

os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", HF_UPDATE_DOWNLOAD_COUNTS="false")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = os.environ.get("TURNLOOM_TEST_DATA")
    if not folder:
        pytest.skip("set TURNLOOM_TEST_DATA to run on real recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def tones(tmp_path_factory):
    """A table of six short calls with given word times."""
    return tone_calls(tmp_path_factory.mktemp("tones"), 6)


@pytest.fixture(scope="session")
def built_tones(tones, tmp_path_factory):
    """An undisturbed build of `tones`. Tests that change a dataset use `tones_out`."""
    out = tmp_path_factory.mktemp("built") / "out"
    turnloom.build("table", tones, out, settings=GIVEN, workers=1)
    return out


@pytest.fixture
def tones_out(built_tones, tmp_path):
    return Path(shutil.copytree(built_tones, tmp_path / "out"))


@pytest.fixture(scope="session")
def built_nothing(tmp_path_factory):
    """A build whose every input was rejected."""
    folder = tmp_path_factory.mktemp("nothing")
    table = tone_calls(folder / "in", 1)
    (folder / "in" / "0.wav").write_bytes(b"")
    with pytest.raises(turnloom.TurnloomError):
        turnloom.build("table", table, folder / "out", settings=GIVEN, workers=1)
    return folder / "out"
