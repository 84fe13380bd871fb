"""Turns a batch of `dual` into DAC codes on the 25 Hz grid of its labels.

    python examples/dac_codes.py OUT [--model descript/dac_16khz]

AV-Dialog's codec is not released, and no stock DAC runs at 25 Hz. The 16 kHz model makes two steps per 40 ms frame and
the 24 kHz model three, so a frame's steps are set side by side: 2 x 8 codebooks give the paper's 16 codes a frame.
Stock DAC is not causal. Each code has heard a little of what follows, which a streaming system must allow for.
"""

import argparse

import soxr
import torch
from transformers import DacModel

import turnloom

SAMPLE_RATE = 16_000
FRAME_RATE = 25
NO_AUDIO = -1


@torch.no_grad()
def frame_codes(dac, batch, codebooks=8):
    """Codes of shape (batch, frames, steps * codebooks), by step and then by codebook, and NO_AUDIO on padding."""
    rate, hop = dac.config.sampling_rate, dac.config.hop_length
    steps, remainder = divmod(rate, FRAME_RATE * hop)
    if remainder:
        raise ValueError(f"This DAC makes {rate / hop:.2f} steps a second, which is no multiple of {FRAME_RATE}.")
    codes = torch.full((*batch["audio_valid"].shape, steps * codebooks), NO_AUDIO)
    # One at a time, so that a sample's codes do not depend on how far its batch was padded.
    for row, n_frames in enumerate(batch["n_frames"]):
        audio = batch["audio"][row, : n_frames * SAMPLE_RATE // FRAME_RATE].numpy()
        audio = torch.from_numpy(soxr.resample(audio, SAMPLE_RATE, rate) if rate != SAMPLE_RATE else audio)
        encoded = dac.encode(audio[None, None].to(dac.device), n_quantizers=codebooks).audio_codes[0]
        codes[row, :n_frames] = encoded.T.reshape(n_frames, steps * codebooks).cpu()
    codes[~batch["audio_valid"]] = NO_AUDIO
    return codes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--model", default="descript/dac_16khz", help="a hub name or a folder")
    arguments = parser.parse_args()
    batch = next(iter(turnloom.load(arguments.out, recipe="dual", batch_size=2, framework="torch", lips=False)))
    codes = frame_codes(DacModel.from_pretrained(arguments.model).eval(), batch)
    print(f"codes {tuple(codes.shape)}, text {tuple(batch['text'].shape)}, events {tuple(batch['events'].shape)}")
