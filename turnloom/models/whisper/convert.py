"""Turns the publisher's weights into graphs compiled for this processor, once."""

import io
import mmap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import openvino as ov

from turnloom.models.conversion import made_once
from turnloom.models.hub import cache_dir, model_version
from turnloom.models.whisper import graphs
from turnloom.models.whisper.checkpoint import Checkpoint, Floats
from turnloom.models.whisper.features import log_mel
from turnloom.models.whisper.padding import padded, summarise, with_positions
from turnloom.schemas.hashing import stable_hash

STAGE_LAYERS = 4
"""The encoder is compiled this many layers at a time, so converting needs little memory."""

_FORMAT = 3


def converted(checkpoint: Checkpoint) -> Path:
    """The folder of compiled graphs and arrays."""
    version = model_version(checkpoint.name)
    processor = [graphs.core().get_property("CPU", key) for key in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")]
    key = stable_hash(_FORMAT, version, ov.get_version(), processor, graphs.weight_limit())

    def fill(folder: Path) -> None:
        _convert_encoder(checkpoint, folder)
        _convert_decoder(checkpoint, folder)

    return made_once(cache_dir() / "whisper" / f"{version.replace('/', '--')}-{key[:12]}", fill)


class Graph:
    """A saved graph. Its file is mapped, not read, and each call overwrites the last one's result."""

    def __init__(self, folder: Path, name: str) -> None:
        # OpenVINO keeps pointers into the mapping, but no reference to it.
        with (folder / f"{name}.blob").open("rb") as file:
            self._blob = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        tensor = ov.Tensor(np.frombuffer(self._blob, np.uint8), shared_memory=True)
        self._request = graphs.core().import_model(tensor, "CPU").create_infer_request()
        self._used = False

    def __call__(self, *inputs: Floats) -> Floats:
        result = self._request.infer(inputs, share_outputs=True)[0]
        if not self._used:
            self._used = True
            self._blob.madvise(mmap.MADV_DONTNEED)  # The first call has copied the weights into its own layout.
        return result


def load_array(folder: Path, name: str) -> Floats:
    return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="r"))


def _save_graph(folder: Path, name: str, compiled: Any) -> None:
    blob = io.BytesIO()
    compiled.export_model(blob)
    (folder / f"{name}.blob").write_bytes(blob.getbuffer())


def _convert_encoder(checkpoint: Checkpoint, folder: Path) -> None:
    from turnloom.models.whisper.calibration import calibration_windows

    stem = graphs.compile_graph(graphs.stem_graph(checkpoint))
    _save_graph(folder, "stem", stem)
    positions = checkpoint.weight("encoder.embed_positions.weight")
    np.save(folder / "encoder.positions.npy", positions)
    starts = [stem(log_mel(samples, checkpoint.n_mels)[None])[0] for samples in calibration_windows()]
    n_sound = len(with_positions(starts[0], positions))
    windows = [with_positions(steps, positions, whole=steps is starts[0]) for steps in starts]
    for first in range(0, checkpoint.n_encoder_layers, STAGE_LAYERS):
        summary = summarise(windows[0][n_sound:])
        np.save(folder / f"silence.{first}.npy", summary)
        inputs = [list(padded(window, summary)) for window in windows]
        layers = range(first, min(first + STAGE_LAYERS, checkpoint.n_encoder_layers))
        seen = {name: numbers for layer in layers for name, numbers in _observe(checkpoint, layer, inputs).items()}
        _save_graph(folder, f"encoder.{first}", graphs.compile_graph(graphs.encoder_graph(checkpoint, layers, seen)))
        windows = [vectors[: len(window)] for window, (vectors, _) in zip(windows, inputs, strict=True)]


def _observe(checkpoint: Checkpoint, layer: int, windows: list[list[Floats]]) -> dict[str, graphs.Statistics]:
    """Takes each window's vectors through one layer, in place."""
    model, names = graphs.observing_graph(checkpoint, layer)
    compiled = graphs.compile_graph(model)
    seen: dict[str, list[list[Floats]]] = {name: [] for name in names}
    for window in windows:
        window[0], *inputs = compiled(window).to_tuple()
        for name, values in zip(names, inputs, strict=True):
            seen[name].append([values.min(0), values.max(0), values[::4].mean(0), values[::4].var(0)])
    return {
        name: graphs.Statistics(lows.min(0), highs.max(0), means[1:].mean(0), variances[1:].mean(0))
        for name, (lows, highs, means, variances) in ((name, np.stack(rows, 1)) for name, rows in seen.items())
    }


def _convert_decoder(checkpoint: Checkpoint, folder: Path) -> None:
    np.save(folder / "decoder.positions.npy", checkpoint.weight("decoder.embed_positions.weight"))
    np.save(folder / "decoder.tokens.npy", checkpoint.weight("decoder.embed_tokens.weight").astype(np.float16))
    for name, (weight, bias) in _decoder_linears(checkpoint):
        compiled = graphs.compile_graph(graphs.product_graph(weight, graphs.weight_limit()), exact=True)
        _save_graph(folder, name, compiled)
        sums = compiled(np.ones((1, weight.shape[1]), np.float32))[0][0]
        np.save(folder / f"{name}.npy", np.stack([bias, sums]))
    for name in ("encoder.layer_norm", "decoder.layer_norm"):
        np.save(folder / f"{name}.npy", np.stack(checkpoint.linear(name)))
    for layer in range(checkpoint.n_decoder_layers):
        for norm in ("self_attn_layer_norm", "encoder_attn_layer_norm", "final_layer_norm"):
            np.save(folder / f"{layer}.{norm}.npy", np.stack(checkpoint.linear(f"decoder.layers.{layer}.{norm}")))


def _decoder_linears(checkpoint: Checkpoint) -> Iterator[tuple[str, graphs.Linear]]:
    groups = {
        "qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
        "out": ["self_attn.out_proj"],
        "cross_q": ["encoder_attn.q_proj"],
        "cross_kv": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
        "cross_out": ["encoder_attn.out_proj"],
        "fc1": ["fc1"],
        "fc2": ["fc2"],
    }
    for layer in range(checkpoint.n_decoder_layers):
        for name, parts in groups.items():
            weights, biases = zip(*(checkpoint.linear(f"decoder.layers.{layer}.{part}") for part in parts), strict=True)
            yield f"{layer}.{name}", (np.concatenate(weights), np.concatenate(biases))
    weight, bias = checkpoint.linear("decoder.embed_tokens")
    yield "logits", (weight[: checkpoint.end + 1], bias[: checkpoint.end + 1])
