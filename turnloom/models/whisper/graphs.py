"""Whisper's matrix work as OpenVINO graphs with 8-bit weights and activations."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import openvino as ov
import openvino.opset13 as op

from turnloom.models.whisper.checkpoint import Checkpoint, Floats

Node = Any
Linear = tuple[Floats, Floats]
Project = Callable[[str, Node, Sequence[Linear]], list[Node]]
"""Applies linear layers to one named input."""

_SMOOTHINGS = (0.0, 0.3, 0.5, 0.7, 0.85, 1.0)
_HEADROOM = 1.2


class Statistics(NamedTuple):
    """Of each channel of a linear layer's input."""

    low: Floats
    high: Floats
    mean: Floats
    variance: Floats


@functools.cache
def core() -> Any:
    runtime = ov.Core()
    runtime.set_property("CPU", {"INFERENCE_NUM_THREADS": 1, "NUM_STREAMS": 1, "ENABLE_CPU_PINNING": False})
    return runtime


def compile_graph(model: Any, exact: bool = False) -> Any:
    """Floating-point work is done in bfloat16 where the processor has it, unless `exact`."""
    fast = not exact and "BF16" in core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
    return core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "bf16" if fast else "f32"})


@functools.cache
def weight_limit() -> int:
    """The largest weight that is safe here. Without VNNI, x86 sums pairs of products in 16 bits, and saturates."""
    ones = np.ones((64, 64), np.float32)
    answer = compile_graph(product_graph(ones, 127), exact=True)(np.full((64, 64), 255, np.float32))[0]
    return 127 if np.allclose(answer, 64 * 255) else 63


def product_graph(weight: Floats, limit: int) -> Any:
    """Rows of values from 0 to 255, which it rounds, times `weight`."""
    rows = op.parameter([-1, weight.shape[1]], np.float32)
    return ov.Model([_product(_to_bytes(rows, 0, 255), *_quantise(weight, limit))], [rows])


def stem_graph(checkpoint: Checkpoint) -> Any:
    """(1, mels, 2 * steps) to (steps, width), before positions are added."""
    x = features = op.parameter([1, checkpoint.n_mels, -1], np.float32)
    for stride in (1, 2):
        weight, bias = checkpoint.linear(f"encoder.conv{stride}")
        x = op.gelu(op.convolution(x, weight, [stride], [1], [1], [1]) + _floats(bias[None, :, None]), "erf")
    return ov.Model([op.transpose(op.squeeze(x, [0]), [1, 0])], [features])


def observing_graph(checkpoint: Checkpoint, layer: int) -> tuple[Any, list[str]]:
    """One encoder layer, unquantised. Its further outputs are the inputs of its linear layers, which are named."""
    seen = {}

    def project(name: str, x: Node, linears: Sequence[Linear]) -> list[Node]:
        seen[name] = x
        return [op.matmul(x, weight, False, True) + _floats(bias[None]) for weight, bias in linears]

    x, log_sizes = _encoder_inputs(checkpoint)
    return ov.Model([_layer(checkpoint, layer, x, log_sizes, project), *seen.values()], [x, log_sizes]), list(seen)


def encoder_graph(checkpoint: Checkpoint, layers: range, seen: Mapping[str, Statistics]) -> Any:
    """Takes (vectors, width), and the logarithm of how many steps each vector stands for as (1, 1, 1, vectors)."""
    inputs = x, log_sizes = _encoder_inputs(checkpoint)
    for layer in layers:
        x = _layer(checkpoint, layer, x, log_sizes, lambda name, x, linears: _project_int8(x, linears, seen[name]))
    return ov.Model([x], list(inputs))


def _encoder_inputs(checkpoint: Checkpoint) -> tuple[Node, Node]:
    return op.parameter([-1, checkpoint.width], np.float32), op.parameter([1, 1, 1, -1], np.float32)


def _layer(checkpoint: Checkpoint, layer: int, x: Node, log_sizes: Node, project: Project) -> Node:
    name = f"encoder.layers.{layer}"
    head_width = checkpoint.width // checkpoint.n_heads
    qkv = [checkpoint.linear(f"{name}.self_attn.{part}_proj", f"{name}.self_attn_layer_norm") for part in "qkv"]
    for array in qkv[0]:
        array *= head_width**-0.5
    queries, keys, values = (
        op.transpose(op.reshape(part, [1, -1, checkpoint.n_heads, head_width], False), [0, 2, 1, 3])
        for part in project(f"{name}.qkv", _normalise(x), qkv)
    )
    heads = op.matmul(op.softmax(op.matmul(queries, keys, False, True) + log_sizes, 3), values, False, False)
    joined = op.reshape(op.transpose(heads, [0, 2, 1, 3]), [-1, checkpoint.width], False)
    x = project(f"{name}.out", joined, [checkpoint.linear(f"{name}.self_attn.out_proj")])[0] + x
    wide = project(f"{name}.fc1", _normalise(x), [checkpoint.linear(f"{name}.fc1", f"{name}.final_layer_norm")])[0]
    return project(f"{name}.fc2", op.gelu(wide, "erf"), [checkpoint.linear(f"{name}.fc2")])[0] + x


def _project_int8(x: Node, linears: Sequence[Linear], seen: Statistics) -> list[Node]:
    """Each channel has its own step, which goes into the weights, and its own zero, which goes into the bias."""
    low, high = _likely_range(seen)
    step = _best_step(np.concatenate([weight[::8] for weight, _ in linears]), (high - low) / 255, seen.variance)
    zero = np.rint(255 * -low / (high - low))
    levels = _to_bytes(x, -zero * step, (255 - zero) * step)
    outputs = []
    for weight, bias in linears:
        whole, scale = _quantise(weight * step, weight_limit())
        # The mean input gives exactly the right output, however the weights were rounded.
        shift = weight @ seen.mean - whole @ (zero + seen.mean / step) * scale[:, 0]
        outputs.append(_product(levels, whole, scale) + _floats((bias + shift)[None]))
    return outputs


def _likely_range(seen: Statistics) -> tuple[Floats, Floats]:
    """Other speech goes further than the calibration's, and wakes channels that it left quiet.

    After GELU, whose least value is -0.17, most channels are quiet and any may fire as strongly as the others.
    """
    share = 0.99 if seen.low.min() > -0.2 else 0.75
    low = seen.low.clip(max=min(float(np.quantile(seen.low, 1 - share)), 0))
    high = seen.high.clip(min=max(float(np.quantile(seen.high, share)), 1e-6))
    return low * np.float32(_HEADROOM), high * np.float32(_HEADROOM)


def _best_step(weight: Floats, least: Floats, variance: Floats) -> Floats:
    """SmoothQuant: a fine step rounds the input well, but a wide spread of steps rounds the weights badly."""
    power = np.square(weight).sum(0)
    reach = np.sqrt(np.maximum(power, 1e-4 * power.mean()))

    def candidate(smoothing: float) -> Floats:
        step = least**smoothing / reach ** (1 - smoothing)
        return np.maximum(step * np.quantile(least / step, 0.98), least)

    def squared_error(step: Floats) -> float:
        scales = np.abs(weight * step).max(1) / weight_limit()
        return np.square(step) @ power + np.square(scales).sum() * (variance / np.square(step)).sum()

    return min(map(candidate, _SMOOTHINGS), key=squared_error)


def _quantise(weight: Floats, limit: int) -> tuple[Any, Floats]:
    scale = np.maximum(np.abs(weight).max(1, keepdims=True), 1e-12) / limit
    return np.rint(weight / scale).astype(np.int8), scale


def _product(levels: Node, whole: Any, scale: Floats) -> Node:
    return op.matmul(levels, op.convert(op.constant(whole), np.float32) * _floats(scale), False, True)


def _to_bytes(x: Node, low: Any, high: Any) -> Node:
    return op.fake_quantize(x, *(_floats(np.atleast_2d(limit)) for limit in (low, high, 0, 255)), 256)


def _normalise(x: Node) -> Node:
    return op.mvn(x, np.array([1]), True, 1e-5, "inside_sqrt")


def _floats(values: Any) -> Node:
    return op.constant(np.asarray(values, np.float32))
