"""Whisper on one core: OpenVINO for 8-bit matrix products, NumPy for the decoder around them.

Times come from the attention that chose each token, so the decoder runs once. A window's result does not depend on
the others in its batch.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from turnloom.models.whisper.checkpoint import Checkpoint, Floats
from turnloom.models.whisper.convert import STAGE_LAYERS, Graph, converted, load_array
from turnloom.models.whisper.engine import Decoded, Job, affinity
from turnloom.models.whisper.features import WINDOW_STEPS
from turnloom.models.whisper.padding import padded, with_positions

_BATCH_BYTES = 1 << 30
_MAX_BATCH = 16


class _Linear:
    """Each row is scaled to bytes by its own range, so nothing is calibrated."""

    def __init__(self, folder: Path, name: str) -> None:
        self._product = Graph(folder, name)
        self._bias, self._sums = load_array(folder, name)

    def __call__(self, rows: Floats) -> Floats:
        low = rows.min(1, keepdims=True)
        step = (rows.max(1, keepdims=True) - low) / 255 + 1e-12
        zero = np.rint(-low / step)
        result = self._product(rows / step + zero) - zero * self._sums
        result *= step
        result += self._bias
        return result


class _Norm:
    def __init__(self, folder: Path, name: str) -> None:
        self._scale, self._shift = load_array(folder, name)

    def __call__(self, rows: Floats) -> Floats:
        centred = rows - rows.mean(1, keepdims=True)
        return centred / np.sqrt(np.square(centred).mean(1, keepdims=True) + 1e-5) * self._scale + self._shift


class _Layer:
    def __init__(self, folder: Path, index: int) -> None:
        self.qkv, self.out, self.cross_q, self.cross_kv, self.cross_out, self.fc1, self.fc2 = (
            _Linear(folder, f"{index}.{name}")
            for name in ("qkv", "out", "cross_q", "cross_kv", "cross_out", "fc1", "fc2")
        )
        self.self_norm, self.cross_norm, self.final_norm = (
            _Norm(folder, f"{index}.{name}_layer_norm") for name in ("self_attn", "encoder_attn", "final")
        )


class _Window:
    """The decoder's state for one job."""

    def __init__(
        self, job: Job, audio: tuple[Floats, Floats], layers: Sequence[_Layer], checkpoint: Checkpoint
    ) -> None:
        self.job = job
        self.language = job.language
        self.tokens: list[int] = []
        self.probabilities: list[float] = []
        self.n_read = 0
        self._checkpoint = checkpoint
        vectors, self._log_sizes = audio
        self._audio = [np.ascontiguousarray(self._split(layer.cross_kv(vectors), 2)) for layer in layers]
        n_heads = checkpoint.n_heads
        self._text = np.empty(
            (len(layers), 2, n_heads, checkpoint.n_positions, checkpoint.width // n_heads), np.float32
        )
        self._heads = [[head for at, head in checkpoint.alignment_heads if at == layer] for layer in range(len(layers))]
        self._attention: list[list[Floats]] = [[] for _ in layers]

    def attend_to_text(self, layer: int, rows: Floats) -> Floats:
        parts = self._split(rows, 3)
        end = self.n_read + len(rows)
        self._text[layer, :, :, self.n_read : end] = parts[1:]
        future = np.triu(np.full((len(rows), end), -np.inf, np.float32), self.n_read + 1) if len(rows) > 1 else 0
        return _attend(parts[0], self._text[layer, :, :, :end], future)[0]

    def attend_to_audio(self, layer: int, rows: Floats) -> Floats:
        result, weights = _attend(self._split(rows, 1)[0], self._audio[layer], self._log_sizes)
        self._attention[layer].append(weights[self._heads[layer]])
        return result

    def result(self) -> Decoded:
        weights = np.concatenate([np.concatenate(rows, 1) for rows in self._attention])[:, -len(self.tokens) - 1 :]
        weights = weights[:, :, : self.job.features.shape[1] // 2]
        fit = affinity(weights / weights.sum(2, keepdims=True))
        return Decoded(self.language or "", self.tokens, np.array(self.probabilities, np.float32), fit)

    def _split(self, rows: Floats, n_parts: int) -> Floats:
        """(parts, heads, rows, head width)."""
        return rows.reshape(len(rows), n_parts, self._checkpoint.n_heads, -1).transpose(1, 2, 0, 3)


class CpuEngine:
    english_steps = WINDOW_STEPS // 2
    """For English, cost follows length here, and attention's follows its square, so half windows are the cheapest."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        folder = converted(checkpoint)
        self._checkpoint = checkpoint
        self._stem = Graph(folder, "stem")
        self._stages = [
            (Graph(folder, f"encoder.{first}"), load_array(folder, f"silence.{first}"))
            for first in range(0, checkpoint.n_encoder_layers, STAGE_LAYERS)
        ]
        self._layers = [_Layer(folder, index) for index in range(checkpoint.n_decoder_layers)]
        self._audio_norm, self._text_norm = (_Norm(folder, f"{half}.layer_norm") for half in ("encoder", "decoder"))
        self._audio_positions, self._text_positions, self._embeddings = (
            load_array(folder, name) for name in ("encoder.positions", "decoder.positions", "decoder.tokens")
        )
        self._logits = _Linear(folder, "logits")
        self._suppressed = [token for token in checkpoint.suppressed if token < checkpoint.end]
        window_bytes = 8 * len(self._layers) * checkpoint.width * (WINDOW_STEPS + checkpoint.n_positions)
        self.batch_size = min(max(_BATCH_BYTES // window_bytes, 1), _MAX_BATCH)

    def run(self, jobs: Sequence[Job]) -> list[Decoded]:
        checkpoint = self._checkpoint
        windows = [_Window(job, self._encode(job), self._layers, checkpoint) for job in jobs]
        names, tokens = list(checkpoint.languages), list(checkpoint.languages.values())
        prompts = {}
        for window, row in zip(windows, self._read({window: [checkpoint.start] for window in windows}), strict=True):
            window.language = window.language or names[int(np.argmax(self._embeddings[tokens] @ row[0]))]
            prompts[window] = checkpoint.prompt(window.language)[1:]
        for window in windows:
            if window.job.forced is not None:
                self._force(window, prompts.pop(window), window.job.forced)
        self._generate(prompts)
        return [window.result() for window in windows]

    def _encode(self, job: Job) -> tuple[Floats, Floats]:
        """Vectors, and the logarithm of how many steps each stands for."""
        vectors = with_positions(self._stem(job.features[None]), self._audio_positions, whole=job.language != "en")
        n_steps = len(vectors)
        for stage, silence in self._stages:
            vectors, log_sizes = padded(vectors[:n_steps], silence)
            vectors = stage(vectors, log_sizes)
        return self._audio_norm(vectors), log_sizes.ravel()

    def _force(self, window: _Window, prompt: list[int], tokens: Sequence[int]) -> None:
        rows = self._read({window: [*prompt, *tokens]})[0][len(prompt) - 1 :]
        window.tokens = list(tokens)
        window.probabilities = _softmax(self._logits(rows))[np.arange(len(tokens)), tokens].tolist()

    def _generate(self, unread: dict[_Window, list[int]]) -> None:
        while unread:
            logits = self._logits(np.stack([rows[-1] for rows in self._read(unread)]))
            logits[:, self._suppressed] = -np.inf
            active, unread = list(unread), {}
            for window, probabilities in zip(active, _softmax(logits), strict=True):
                token = int(probabilities.argmax())
                if token != self._checkpoint.end and len(window.tokens) < window.job.max_tokens:
                    window.tokens.append(token)
                    window.probabilities.append(probabilities[token])
                    unread[window] = [token]

    def _read(self, unread: dict[_Window, list[int]]) -> list[Floats]:
        """Takes each window's next tokens through the decoder, and gives their output rows."""
        ends = np.cumsum([len(tokens) for tokens in unread.values()])
        spans = {window: slice(end - len(unread[window]), end) for window, end in zip(unread, ends, strict=True)}
        x = np.concatenate(
            [self._embeddings[t] + self._text_positions[w.n_read :][: len(t)] for w, t in unread.items()]
        )
        for index, layer in enumerate(self._layers):
            rows = layer.qkv(layer.self_norm(x))
            x += layer.out(np.concatenate([window.attend_to_text(index, rows[at]) for window, at in spans.items()]))
            rows = layer.cross_q(layer.cross_norm(x))
            x += layer.cross_out(
                np.concatenate([window.attend_to_audio(index, rows[at]) for window, at in spans.items()])
            )
            x += layer.fc2(_gelu(layer.fc1(layer.final_norm(x))))
        for window, tokens in unread.items():
            window.n_read += len(tokens)
        return np.split(self._text_norm(x), ends[:-1])


def _attend(queries: Floats, memory: Floats, bias: Floats | int) -> tuple[Floats, Floats]:
    keys, values = memory
    weights = _softmax(queries * queries.shape[2] ** -0.5 @ keys.transpose(0, 2, 1) + bias)
    return (weights @ values).transpose(1, 0, 2).reshape(queries.shape[1], -1), weights


def _softmax(scores: Floats) -> Floats:
    # The floor keeps out subnormal numbers, which are slow.
    weights = np.exp(np.maximum(scores - scores.max(-1, keepdims=True), -50))
    weights /= weights.sum(-1, keepdims=True)
    return weights


def _gelu(x: Floats) -> Floats:
    return 0.5 * x * (1 + np.tanh(0.7978846 * x * (1 + 0.044715 * x * x)))
