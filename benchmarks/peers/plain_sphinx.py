"""Word times from PocketSphinx's own forced alignment, with wide beams."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from pocketsphinx import Decoder

from turnloom.media.waveform import Samples


@functools.cache
def load() -> Decoder:
    return Decoder(lm=None, bestpath=False, beam=1e-120, pbeam=1e-120, wbeam=1e-100, loglevel="FATAL")


def align(samples: Samples, spoken: Sequence[str]) -> list[tuple[int, int]] | None:
    """(start_ms, end_ms) for each word, or None if there is no path. An unknown word is aligned as "a"."""
    decoder = load()
    entries = [[word if decoder.lookup_word(word) else "a" for word in entry.split()] for entry in spoken]
    decoder.reinit_feat()
    decoder.set_align_text(" ".join(word for entry in entries for word in entry))
    decoder.start_utt()
    decoder.process_raw((samples.clip(-1, 1) * 32767).astype(np.int16).tobytes(), full_utt=True)
    decoder.end_utt()
    found = [segment for segment in decoder.seg() or () if segment.word[0] not in "<[("]
    limits = np.cumsum([0, *map(len, entries)])
    if len(found) != limits[-1]:
        return None
    return [(10 * found[a].start_frame, 10 * found[b - 1].end_frame + 10) for a, b in itertools.pairwise(limits)]
