import json
import shutil

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from turnloom.models.hub import model_folder
from turnloom.models.whisper.checkpoint import Checkpoint
from turnloom.schemas.errors import UsageError


@pytest.fixture
def folder(checkpoint, tmp_path):
    """The model without its weights."""
    for name in ("config.json", "generation_config.json", "tokenizer.json"):
        shutil.copyfile(model_folder(checkpoint.name, [name]) / name, tmp_path / name)
    return tmp_path


def edit(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_bytes()), **changes}))


def test_weights_may_be_sharded_and_bfloat16(folder):
    for shard in (1, 2):
        tensors = {f"model.part{shard}": np.full(3, shard, ml_dtypes.bfloat16)}
        save_file(tensors, folder / f"model-0000{shard}-of-00002.safetensors")
    assert [Checkpoint(str(folder)).weight(f"part{shard}").tolist() for shard in (1, 2)] == [[1] * 3, [2] * 3]


def test_an_english_only_model_takes_no_language_or_task(checkpoint, folder):
    edit(folder / "config.json", vocab_size=51864)
    english = Checkpoint(str(folder))
    assert list(english.languages) == ["en"] and len(checkpoint.languages) == 99
    assert english.prompt("en") == checkpoint.prompt("en")[::3]


def test_a_model_without_alignment_heads_uses_its_upper_layers(folder):
    edit(folder / "generation_config.json", alignment_heads=None)
    assert {layer for layer, _ in Checkpoint(str(folder)).alignment_heads} == {2, 3}


def test_a_folder_that_cannot_work_says_why(folder):
    with pytest.raises(UsageError, match=r"no model\.safetensors"):
        Checkpoint(str(folder)).weight_names()
    edit(folder / "config.json", model_type="bert")
    with pytest.raises(UsageError, match="not a Whisper"):
        Checkpoint(str(folder))
    (folder / "tokenizer.json").unlink()
    with pytest.raises(UsageError, match=r"lacks tokenizer\.json"):
        Checkpoint(str(folder))
