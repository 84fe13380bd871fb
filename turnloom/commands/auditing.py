"""The command `audit`: plan the checks, run them on Beam, and write the report."""

import heapq
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from turnloom.audit.books import Books, check_manifests
from turnloom.audit.findings import Finding, Row
from turnloom.audit.listing import list_conversations
from turnloom.audit.page import render
from turnloom.audit.reference import Reference, read_reference
from turnloom.audit.report import FIGURES, FLAGGED, PAGE, figures, ordered, worst
from turnloom.audit.shards import Scanned
from turnloom.audit.tally import Tally
from turnloom.commands.options import Options, Path, running
from turnloom.loader.dataset import Dataset, open_dataset
from turnloom.pipelines.auditing import CheckConversations, DrawTimeline, ScanShard
from turnloom.pipelines.runner import Runner
from turnloom.pipelines.tasks import batches
from turnloom.schemas import codec
from turnloom.schemas.clock import FRAME_MS
from turnloom.schemas.errors import TurnloomError, UsageError
from turnloom.schemas.hashing import stable_hash
from turnloom.schemas.settings import Settings
from turnloom.storage.ownership import Ledger
from turnloom.storage.sources import OUT_MARKER, absolute
from turnloom.storage.store import SCRATCH

_BATCH_BYTES = 200 << 20
_BATCHES_PER_WORKER = 4
_WORST, _RANDOM = 7, 4


@dataclass(frozen=True)
class Report:
    """`figures` are those of report.json, and `page` is the path of index.html."""

    figures: dict[str, Any]
    page: str

    def _rows(self) -> Iterator[tuple[str, str]]:
        figures, audited = self.figures, self.figures["audited"]
        yield "Verdict", f"{figures['verdict'].upper()}. {figures['headline']}"
        yield "Audited", f"{audited['conversations']:,} conversations, {audited['hours']:,.3f} hours"
        for check, counts in figures["evidence"].items():
            if counts["not_enough"]:
                yield "Not judged", f"not enough evidence for the {check} of {counts['not_enough']:,} conversation(s)"
        for fault in figures["faults"]:
            first = next(finding for finding in figures["findings"] if finding["kind"] == fault["kind"])
            where = ", ".join(filter(None, (first["conversation"], first["speaker"])))
            yield "Fault", f"{fault['title']} ({fault['kind']}): {fault['conversations'] or fault['findings']:,}"
            yield "", f"  {where}{': ' * bool(where)}{first['detail']}"
        if (reference := figures["reference"]) and reference["matched"]:
            within = f"{reference['start']['within_ms']['40']:.1%} start within 40 ms"
            yield "Reference", f"{reference['matched']:,} words: {within}, {reference['right_frame']:.1%} on its frame"
        yield from (("Next", step["command"]) for step in figures["steps"] if step["command"])
        yield "Report", self.page

    def __str__(self) -> str:
        return "\n".join(f"{name:<15}{value}" for name, value in self._rows())


class AuditFailed(TurnloomError):
    """The verdict is "fail". The report was written, and `summary` describes it."""

    def __init__(self, summary: Report) -> None:
        super().__init__(f"The audit failed. {summary.figures['headline']}")
        self.summary = summary


def _seeded(names: Sequence[str], count: int, seed: int, purpose: str) -> list[str]:
    return heapq.nsmallest(count, names, key=lambda name: stable_hash(seed, name, purpose))


def _groups(table: pa.Table, column: str) -> Iterator[tuple[str, np.ndarray]]:
    """Each value of a column in order, with the numbers of its rows."""
    order = pc.sort_indices(table, [(column, "ascending")])
    runs = pc.run_end_encode(table[column].take(order).combine_chunks())
    ends = runs.run_ends.to_numpy()
    return zip(runs.values.to_pylist(), np.split(order.to_numpy(), ends[:-1])[: len(ends)], strict=True)


class _Run:
    def __init__(self, books: Books, runner: Runner, sample: int | None, seed: int) -> None:
        self._books, self._store, self._runner, self._seed = books, books.dataset.store, runner, seed
        names = books.conversations.to_pylist()
        self._chosen = _seeded(names, sample, seed, "audit") if sample else names
        self._samples = books.samples
        if len(self._chosen) < len(names):
            self._samples = self._samples.filter(pc.field("conversation").isin(self._chosen))
        self.scope = {"of_conversations": len(names), "sample": sample if len(self._chosen) < len(names) else None}
        self.scope |= {"seed": seed, "of_shards": len(books.shards)}
        self.tally = Tally()

    def _relocate(self, moved: dict[tuple[str, str], tuple[int, int]]) -> None:
        listed = zip(*(self._samples[name].to_pylist() for name in ("shard", "key", "offset", "bytes")), strict=True)
        places = np.array([moved.get(row[:2], row[2:]) for row in listed])
        for name, column in zip(("offset", "bytes"), places.T, strict=True):
            self._samples = self._samples.set_column(self._samples.column_names.index(name), name, pa.array(column))

    def scan_shards(self) -> None:
        """Under a sample, the same share of the shards, and any whose size is wrong."""
        books = self._books
        present = {shard["path"]: shard for shard in books.shards if shard["path"] in books.sizes}
        count = -(-len(present) * len(self._chosen) // max(len(books.conversations), 1))
        paths = {*_seeded(list(present), count, self._seed, "scan")}
        paths |= {path for path, shard in present.items() if shard["bytes"] != books.sizes[path]}
        rows, places = dict(_groups(books.samples, "shard")), books.samples.select(["key", "offset", "bytes"])
        tasks = [
            ScanShard(present[path], places.take(rows.get(path, np.zeros(0, int))), f"{SCRATCH}/scan-{n}.json")
            for n, path in enumerate(sorted(paths))
        ]
        self._runner.run_all("Checksums", tasks)
        self.scope["shards_hashed"] = len(tasks)
        moved: dict[tuple[str, str], tuple[int, int]] = {}
        for task in tasks:
            scanned = codec.decode(Scanned, self._store.read(task.result))
            self.tally.findings += scanned.findings
            moved |= {(task.shard["path"], key): place for key, place in scanned.moved.items()}
        if moved:
            self._relocate(moved)

    def check_conversations(self, reference: Reference) -> None:
        sizes = self._samples["bytes"].to_numpy()
        limit = min(_BATCH_BYTES, sizes.sum() / (_BATCHES_PER_WORKER * self._runner.workers))
        tasks: list[CheckConversations] = []
        for batch in batches(_groups(self._samples, "conversation"), lambda group: sizes[group[1]].sum(), limit):
            samples = self._samples.take(np.concatenate([rows for _, rows in batch]))
            truth = {name: reference[name] for name, _ in batch if name in reference}
            tasks.append(CheckConversations(samples, truth, f"{SCRATCH}/checks-{len(tasks)}.json"))
        self._runner.run_all("Audit", tasks)
        self.tally.add(codec.decode(Tally, self._store.read(task.result)) for task in tasks)
        self.tally.findings += self._books.check_sources(self.tally)

    def _moment(self, name: str) -> Finding:
        """A seeded moment of a seeded speaker's, in the form in which a finding points to one."""
        rows = {row["key"]: row for row in self._of(name).to_pylist()}
        row = rows[_seeded(list(rows), 1, self._seed, "show")[0]]
        return Finding("", "", name, row["user"], row["start_frame"] * FRAME_MS)

    def _of(self, name: str | None) -> pa.Table:
        return self._samples.filter(pc.field("conversation") == name)

    def draw_timelines(self) -> Iterator[Row]:
        """The worst and the random ones alternate, so that a full page still has both."""
        findings, chosen = ordered(self.tally.findings), set(self._chosen)
        bad = worst([finding for finding in findings if finding.conversation in chosen], _WORST)
        others = _seeded(list(chosen - {finding.conversation for finding in bad}), _RANDOM, self._seed, "show")
        ranked = sorted([*enumerate(bad), *enumerate(map(self._moment, others))], key=lambda pair: pair[0])
        tasks = [
            DrawTimeline(self._of(each.conversation), each.speaker, each.at_ms, f"{SCRATCH}/timeline-{n}.json")
            for n, (_, each) in enumerate(ranked)
        ]
        self._runner.run_all("Report", tasks)
        for task, (_, each) in zip(tasks, ranked, strict=True):
            own = [asdict(finding) for finding in findings if finding.conversation == each.conversation]
            yield json.loads(self._store.read(task.result)) | {"worst": bool(each.kind), "findings": own[:6]}


def _write_flagged(dataset: Dataset, names: Sequence[str]) -> None:
    """While `pack.exclude` names this very file, what it already lists stays."""
    store, exclude = dataset.store, dataset.description["settings"]["pack"]["exclude"]
    in_use = exclude and absolute(exclude) == f"{store.root}/{FLAGGED}" and store.exists(FLAGGED)
    kept = store.read(FLAGGED).decode("utf-8-sig").splitlines() if in_use else []
    store.write(FLAGGED, "".join(f"{name}\n" for name in sorted({*names, *filter(None, kept)})).encode())


def _publish(dataset: Dataset, report: dict[str, Any], timelines: Sequence[Row]) -> Report:
    dataset.store.write(FIGURES, json.dumps(report, indent=1).encode() + b"\n")
    dataset.store.write(PAGE, render(f"Audit: {report['verdict']}. {report['headline']}", report, timelines))
    return Report(report, f"{dataset.store.root}/{PAGE}")


def _audit(dataset: Dataset, runner: Runner, reference: Path | None, sample: int | None, seed: int) -> Report:
    if damaged := list(check_manifests(dataset)):
        return _publish(dataset, figures(dataset, Tally(damaged), {}), [])
    books = Books(dataset)
    truth = read_reference(absolute(reference), books.conversations.to_pylist()) if reference else {}
    runner.warm(len(books.conversations), "turnloom.audit.conversation", "turnloom.audit.timeline")
    run = _Run(books, runner, sample, seed)
    run.tally.findings += books.check()
    run.scan_shards()
    run.check_conversations(truth)
    timelines = list(run.draw_timelines())
    report = figures(dataset, run.tally, run.scope | {"already_excluded": len(books.excluded)})
    _write_flagged(dataset, [*report["flagged"], *books.excluded])
    return _publish(dataset, report, timelines)


def _show(dataset: Dataset, key: str) -> str:
    from turnloom.audit.timeline import WHOLE_MS, timeline

    samples = dataset.table("samples")
    rows = samples.filter(pc.field("key") == key).to_pylist()
    if not rows:
        near = samples.filter(pc.match_substring(samples["key"], key))
        near = pa.concat_tables([samples.filter(pc.field("conversation") == key), near, samples[:1]])["key"][:1]
        example = f", such as {near[0]}" if len(near) else ""
        raise UsageError(f"No sample has the key {key!r}. The keys are in manifests/samples.parquet{example}.")
    (listed,) = list_conversations(dataset, samples.filter(pc.field("conversation") == rows[0]["conversation"]))
    name = f"audit/samples/{re.sub(r'[^A-Za-z0-9_-]', '-', key)}.html"
    dataset.store.write(name, render(key, None, [timeline(dataset, listed, rows[0], None, WHOLE_MS)]))
    return f"{dataset.store.root}/{name}"


def audit(
    out: Path, reference: Path | None = None, sample: int | None = None, show: str | None = None, **options: Any
) -> Report | str:
    """Checks that the dataset in `out` is whole and that its labels line up with its audio. See `Options`.

    `sample` audits that many conversations, drawn by the setting `seed`. `reference` holds true word times.
    With `show`, only writes the page of the sample with that key, and returns its path.
    Raises AuditFailed on any integrity fault, with no samples, or when over 5% of the conversations are flagged.
    """
    chosen = Options(**options)
    if chosen.limit or chosen.dry_run or (sample is not None and sample < 1):
        raise UsageError(
            "`audit` has no limit or dry run. For a quick one, give --sample with 1 or more conversations."
        )
    dataset = open_dataset(out)
    if show is not None:
        return _show(dataset, show)
    seed = chosen.resolve(Settings(seed=dataset.description["settings"]["seed"])).seed
    if not dataset.store.exists(OUT_MARKER):  # A copy for training has only the shards and manifests.
        dataset.store.write(OUT_MARKER, codec.encode(Ledger()))
    with running(dataset.store, chosen) as runner:
        report = _audit(dataset, runner, reference, sample, seed)
    if report.figures["verdict"] != "pass":
        raise AuditFailed(report)
    return report
