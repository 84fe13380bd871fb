"""The dataset's README: what it was made from, under which terms, and how."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from turnloom.schemas.settings import Settings

_YOURS = "The terms under which you hold them"
_CORPORA = {
    "fisher": ("Fisher English, from the Linguistic Data Consortium", "Your LDC licence; not for redistribution"),
    "interact": ("Seamless Interaction, from Meta", "CC BY-NC 4.0"),
    "voxceleb2": ("VoxCeleb2, from Oxford's Visual Geometry Group", "Its terms; the videos stay their owners'"),
    "harper-valley": ("Harper Valley, from Gridspace and Stanford", "CC BY 4.0"),
    "ami": ("The AMI Meeting Corpus, from the AMI Consortium", "CC BY 4.0"),
    "notsofar": ("NOTSOFAR-1, from Microsoft", "CC BY 4.0"),
    "lrs2": ("Lip Reading Sentences 2, from Oxford and the BBC", "Your agreement with the BBC; non-commercial"),
    "librispeech": ("LibriSpeech or LibriLight, read for LibriVox", "CC BY 4.0 (LibriSpeech); LibriLight's own terms"),
    "audioset": ("AudioSet, from Google", "Labels CC BY 4.0; the clips stay their owners'"),
    "lhotse": ("The recordings that your Lhotse manifests name", _YOURS),
    "text": ("Your documents", _YOURS),
    "synth": ("Synthetic conversations; nobody in them is real", "Those of the language model and voices below"),
}
_NO_VIDEO = ("fisher", "harper-valley", "notsofar", "librispeech", "audioset", "text", "synth")
_NO_SPEECH = ("audioset", "text")
_MODELS = {
    "openai/whisper-large-v3-turbo": "MIT",
    "openai/whisper-": "Apache-2.0",
    "HuggingFaceTB/SmolLM2-": "Apache-2.0",
    "meta-llama/": "Meta's Llama licence",
}
_PIPER = "Each voice has its own, in its MODEL_CARD in rhasspy/piper-voices; the engine is GPL-3.0"


def _cell(value: Any) -> str:
    return re.sub(r"[\\|<>\[\]`*]", r"\\\g<0>", " ".join(str(value).split()))


def _table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "\n".join(f"| {' | '.join(map(_cell, row))} |" for row in (header, ["---"] * len(header), *rows))


def _model(use: str, name: str) -> tuple[str, str, str]:
    return use, name, next((terms for start, terms in _MODELS.items() if name.startswith(start)), "See its publisher")


def _synthesis(description: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    llm, tts = description["settings"]["llm"], description["settings"]["tts"]
    yield from (_model("Scripts", name) for name in dict.fromkeys([llm["model"], llm["test_model"] or llm["model"]]))
    piper = tts["engine"] == "piper" or (tts["engine"] == "auto" and not tts["url"])
    voices = ", ".join(description["models"].get("voices", ())) or tts["voices"] or "the default voices"
    engine = " ".join(filter(None, ["Piper" * piper, tts["model"]]))
    yield "Voices", f"{engine}: {voices}", _PIPER if piper else "See the model's publisher and the voices' owners"


def _sources(description: dict[str, Any]) -> Iterator[tuple[str, str, str]]:
    corpus, settings = description["corpus"], description["settings"]
    yield "Corpus", *_CORPORA.get(corpus, ("Your recordings", _YOURS))
    if corpus == "synth":
        yield from _synthesis(description)
    for use, folder in (("Mixed-in noise", settings["mix"]["noise"]), ("Room noise", settings["timeline"]["noise"])):
        if folder and (use != "Room noise" or corpus == "synth"):
            yield use, folder, "Those of each file; MUSAN lists them in its LICENSE files"
    if corpus not in _NO_SPEECH:
        timing = settings["words"]["timing"]
        if description["totals"]["whisper_share"] or corpus == "synth":
            yield _model("Recognition", settings["whisper"]["model"])
        if timing != "given":
            yield "Speech activity", "Silero VAD", "MIT"
        if timing == "mfa":
            yield _model("Word times", f"Montreal Forced Aligner, with {settings['mfa']['acoustic_model']}")
        elif timing in ("auto", "sphinx"):
            yield "Word times", "PocketSphinx's US English model", "BSD-2-Clause"
    if settings["lips"]["enabled"] and corpus not in _NO_VIDEO:
        terms = "Non-commercial use only, since it was trained on iBUG 300-W"
        yield "Lips, in shards named -av", "dlib's 68-point face landmark model", terms
    yield _model("Token ids", description["tokenizer"])


def _changed(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    defaults = Settings().model_dump()
    for name, group in settings.items():
        for key, value in group.items() if isinstance(group, dict) else [("", group)]:
            if value != (defaults.get(name, {}).get(key) if key else defaults.get(name)):
                yield f"{name}.{key}".rstrip("."), json.dumps(value, ensure_ascii=False)


def card(description: dict[str, Any]) -> str:
    """Markdown, from the content of `dataset.json`."""
    totals = description["totals"]
    splits = [(name, f"{own['samples']:,}", f"{own['hours']:,.3f}") for name, own in totals["splits"].items()]
    rejects = ", ".join(f"{count:,} {reason}" for reason, count in totals["rejects"].items()) or "none"
    changed = list(_changed(description["settings"]))
    versions = [(name, json.dumps(value, ensure_ascii=False)) for name, value in description["models"].items()]
    parts = [
        f"# {description['corpus']}: {', '.join(description['recipes'])}",
        f"WebDataset shards made by Turnloom {description['turnloom']}: {totals['conversations']:,} conversation(s), "
        f"{totals['hours']:,.3f} hours and {totals['words']:,} words, in {totals['shards']:,} shard(s). "
        '`turnloom.load(FOLDER, split="train")` reads them.',
        "## Sources and licences",
        _table(("Use", "Source", "Licence"), _sources(description)),
        "The shards hold the sources' content, so their terms apply. Check them before you share this dataset.",
        "## Splits",
        _table(("Split", "Samples", "Hours of samples"), splits),
        "A conversation's hours count once for each speaker and recipe that has samples of it.",
        "## Labels",
        f"Whisper heard {totals['whisper_share']:.1%} of the audio. `manifests/words.parquet` says where each word's "
        f"text and times came from, and {totals['doubtful_words']:,} words are masked as doubtful. "
        f"Turns are labelled by the rules `{description['settings']['turns']['rules']}`, not by people.",
        f"Rejects, listed in `manifests/rejects.parquet`: {rejects}.",
        *(f"- {_cell(note)}" for note in description["notes"]),
        "## Settings",
        "`dataset.json` has them all. " + ("These differ from the defaults:" if changed else "All are the defaults."),
        *([_table(("Setting", "Value"), changed)] if changed else []),
        "## Models and versions",
        _table(("Part", "Version"), [*versions, *description["libraries"].items()]),
    ]
    return "\n\n".join(parts) + "\n"
