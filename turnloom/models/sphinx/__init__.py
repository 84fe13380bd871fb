"""The embedded English forced aligner, on PocketSphinx's acoustic model and dictionary."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from turnloom.media.waveform import Samples

VERSION = "sphinx-0"


class AlignedWord(NamedTuple):
    """Times are relative to the clip."""

    start_ms: int
    end_ms: int
    confidence: float


class Sphinx:
    def __init__(self) -> None:
        from pocketsphinx import Decoder

        self._decoder = Decoder(lm=None, bestpath=False, beam=1e-120, pbeam=1e-120, wbeam=1e-100, loglevel="FATAL")

    def knows(self, word: str) -> bool:
        return self._decoder.lookup_word(word) is not None

    def align(self, samples: Samples, spoken: Sequence[str]) -> list[AlignedWord] | None:
        """One timed word per entry of `spoken`, or None if the words do not fit the clip."""
        entries = [[word if self.knows(word) else "a" for word in entry.split()] for entry in spoken]
        self._decoder.reinit_feat()
        self._decoder.set_align_text(" ".join(word for entry in entries for word in entry))
        self._decoder.start_utt()
        self._decoder.process_raw((samples * 32767).astype("int16").tobytes(), full_utt=True)
        self._decoder.end_utt()
        found = [segment for segment in self._decoder.seg() or () if segment.word[0] not in "<[("]
        if len(found) != sum(map(len, entries)):
            return None
        words = []
        for entry in entries:
            words.append(AlignedWord(found[0].start_frame * 10, found[len(entry) - 1].end_frame * 10 + 10, 0.9))
            found = found[len(entry) :]
        return words

    def choose(self, samples: Samples, phrases: Sequence[str]) -> tuple[str, float] | None:
        """Which short phrase was said, and a confidence. None for none of them."""
        scores = {}
        for phrase in phrases:
            if self.align(samples, [phrase]) and (hypothesis := self._decoder.hyp()):
                scores[phrase] = hypothesis.score
        return (max(scores, key=scores.__getitem__), 0.6) if scores else None


@cache
def load_sphinx() -> Sphinx:
    return Sphinx()
