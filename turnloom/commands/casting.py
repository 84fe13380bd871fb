"""The command `cast`: a language model proposes each conversation's assistant and role."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from fsspec.core import url_to_fs

from turnloom.commands.options import Options, Path
from turnloom.formats.cast import cast_csv
from turnloom.loader.dataset import Dataset, open_dataset
from turnloom.models.llm import Exchange, Request, load_llm
from turnloom.schemas.errors import BadInput, UsageError
from turnloom.schemas.settings import Settings
from turnloom.storage.sources import absolute

Row = Mapping[str, Any]

_OPENING_TURNS = 6
_LATER_TURNS = 10
_TURN_WORDS = 25
_WHO = """Here are parts of a conversation.

{excerpt}

Which speaker is most like an assistant or a moderator, who guides the talk and helps the others?
Answer with one of: {speakers}."""
_ROLE = """Here are parts of a conversation.

{excerpt}

Describe the role of {assistant} to someone who must play it, in two short sentences that start with "You are": their \
job, and their manner of speaking. Be general. Do not quote the conversation or give names or numbers from it."""


@dataclass(frozen=True)
class CastSummary:
    table: str
    rows: int
    blank: int

    def __str__(self) -> str:
        blank = f" {self.blank:,} of them lack an assistant or a role, which the model did not give." * bool(self.blank)
        return (
            f"Wrote {self.rows:,} rows to {self.table}.{blank}\n"
            f"Check and correct them, then pack with --recipe moderator --set moderator.cast={self.table}"
        )


def _excerpt(turns: Sequence[Row]) -> str:
    """The opening, where people tend to say who they are, and turns from all over the rest."""
    later = turns[_OPENING_TURNS:]
    chosen = [*turns[:_OPENING_TURNS], *later[:: -(-len(later) // _LATER_TURNS) | 1]]  # An odd step shows both sides.
    return "\n".join(f"{turn['speaker']}: {' '.join(turn['text'].split()[:_TURN_WORDS])}" for turn in chosen)


def _ask(prompt: str, **limits: Any) -> Exchange[str]:
    try:
        reply = yield Request([{"role": "user", "content": prompt}], **limits)
    except BadInput:
        return ""
    return reply.text[: reply.text.rfind(".") + 1] if reply.cut_off and "choices" not in limits else reply.text


def _propose(name: str, turns: Sequence[Row], speakers: Sequence[Row]) -> Exchange[list[list[str]]]:
    """What the corpus itself says is kept."""
    excerpt, counts = _excerpt(turns), Counter(turn["speaker"] for turn in turns)
    roles = {speaker["speaker"]: speaker["role"] for speaker in speakers}
    assistants = [speaker["speaker"] for speaker in speakers if speaker["assistant"]]
    if not assistants:
        prompt = _WHO.format(excerpt=excerpt, speakers=", ".join(sorted(counts)))
        assistants = [(yield from _ask(prompt, max_tokens=32, choices=sorted(counts)))]
    shares = "; ".join(f"{speaker}: {count} turns" for speaker, count in counts.most_common())
    rows = []
    for assistant in assistants:
        role = roles.get(assistant) or ""
        if assistant and not role:
            prompt = _ROLE.format(excerpt=excerpt, assistant=assistant)
            role = yield from _ask(prompt, max_tokens=60, prefix="You are", lines=1)
        rows.append([name, assistant, role, shares, excerpt.replace("\n", " | ")])
    return rows


def _proposals(dataset: Dataset) -> Iterator[Exchange[list[list[str]]]]:
    speakers = defaultdict(list)
    for row in dataset.table("speakers", ["conversation", "speaker", "role", "assistant"]).to_pylist():
        speakers[row["conversation"]].append(row)
    rows = (row for batch in dataset.batches("turns") for row in batch.to_pylist())
    for name, own in groupby(rows, itemgetter("conversation")):
        turns = [turn for turn in own if turn["kind"] in ("turn", "interruption")]
        if len({turn["speaker"] for turn in turns}) > 1:
            yield _propose(name, turns, speakers[name])


def cast(out: Path, table: Path, **options: Any) -> CastSummary:
    """Writes a new CSV file for `moderator.cast`, from a built dataset. The `llm.*` settings choose the model."""
    chosen = Options(**options)
    settings, dataset, url = chosen.resolve(Settings()), open_dataset(out), absolute(table)
    fs, path = url_to_fs(url)
    if fs.exists(path):
        raise UsageError(f"{url} exists, and may hold your corrections. Name a new file.")
    fs.makedirs(posixpath.dirname(path), exist_ok=True)
    proposed = load_llm(settings.llm).run(islice(_proposals(dataset), chosen.limit))
    rows = sorted(row for rows in proposed for row in rows)
    if not rows:
        raise UsageError(f"{dataset.store.root} has no conversation in which two speakers take turns.")
    fs.pipe_file(path, cast_csv(rows), mode="create")
    return CastSummary(url, len(rows), sum(not row[2] for row in rows))
