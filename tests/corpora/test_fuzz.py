"""Damage to any text file of a corpus ends in a reject or a message, never in a crash."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests import layouts
from turnloom.formats.ctm import read_ctm
from turnloom.formats.textgrid import Interval, read_textgrid, textgrid
from turnloom.schemas import codec
from turnloom.schemas.errors import BadInput, UsageError
from turnloom.schemas.inputs import Line
from turnloom.storage.sources import stat
from turnloom.synth.roles import load_roles

PIECES = [*'"{}[]<>,:;.-/ \t\n\0', "", "9" * 30, "e999", "null", "NaN", "true", "[]", "{}", "é", "\\ud800", "&x;", "(("]
DAMAGE = st.lists(
    st.tuples(st.floats(0, 1), st.integers(0, 12), st.sampled_from([piece.encode() for piece in PIECES] + [b"\xff"])),
    min_size=1,
    max_size=3,
)
fuzzed = settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])


def damaged(content, damage):
    for place, length, piece in damage:
        at = int(place * len(content))
        content = content[:at] + piece + content[at + length :]
    return content


def lhotse(root, sides, _):
    layouts.librispeech(root, "1-2-0003", sides[0].audio)
    source = {"type": "file", "channels": [0], "source": str(next(root.rglob("*.flac")).relative_to(root))}
    said = {"start": 0.1, "duration": 0.5, "channel": 0, "text": "hi", "alignment": {"word": [["hi", 0.1, 0.2]]}}
    cut = {"start": 0, "recording": {"id": "a", "sources": [source]}, "supervisions": [said]}
    layouts.write(root / "cuts.jsonl", json.dumps(cut))


LAYOUTS = {
    "fisher": lambda root, sides, _: layouts.fisher(root, 1, *sides),
    "interact": lambda root, sides, _: layouts.interact(root, "V00_S0001_I00000001", sides, form="folders"),
    "harper-valley": lambda root, sides, _: layouts.harper_valley(root, "00ab", *sides),
    "ami": lambda root, sides, _: layouts.ami(root, "ES2002a", sides),
    "notsofar": lambda root, sides, _: layouts.notsofar(root, 30860, sides),
    "lrs2": lambda root, _, video: layouts.lrs2(root, "1/00001", video, "SO {LG}", "pretrain", "SO 0.1 0.4 6.2\n"),
    "audioset": lambda root, sides, _: layouts.audioset(root, "abcdefghijk", sides[0].audio, {"/m/0bt9lr": "Dog"}),
    "lhotse": lhotse,
    "text": lambda root, *_: layouts.write(root / "a.jsonl", '{"text": "One.", "split": "dev"}\n{"text": "Two."}\n'),
}


@pytest.fixture(params=LAYOUTS)
def corpus(request, tmp_path, bursts, movie):
    lines = [Line("hello (( there )) [noise]", 100, 800)], [Line("yes", 1200, 1900)]
    sides = list(map(layouts.Side, ("1001", "1002"), bursts, lines))
    LAYOUTS[request.param](tmp_path, sides, movie(bursts[:1]))
    suffixes = (".txt", ".tbl", ".csv", ".json", ".jsonl", ".xml")
    return request.param, sorted(path for path in tmp_path.rglob("*") if path.suffix in suffixes)


@fuzzed
@given(st.integers(0, 20), DAMAGE)
def test_readers(corpus, read, tmp_path, number, damage):
    name, files = corpus
    path = files[number % len(files)]
    clean = path.read_bytes()
    path.write_bytes(damaged(clean, damage))
    try:
        conversations, rejects = read(name, tmp_path)
    except UsageError as error:
        assert str(tmp_path) in str(error)
    else:
        assert conversations or rejects
        for record in (*conversations.values(), *rejects.values()):
            assert codec.encode(record)
    finally:
        path.write_bytes(clean)


ROLES = '[[scenes]]\npeople = "a"\ntopics.b = ["c"]\nroles = [{title = "d", persona = "e", speaks_on = ["risk"]}]\n'


@pytest.mark.parametrize(
    ("parse", "clean"),
    [
        (read_textgrid, textgrid({"A - words": [Interval(100, 400, 'say "so"')]}, 1000)),
        (read_ctm, ";; note\ncall A 0.10 0.30 hello 0.9\n"),
        (lambda source: load_roles(source.path), ROLES),
    ],
    ids=["textgrid", "ctm", "roles"],
)
@fuzzed
@given(DAMAGE)
def test_other_parsers(tmp_path, parse, clean, damage):
    path = layouts.write(tmp_path / "file", clean)
    assert parse(stat(str(path)))
    path.write_bytes(damaged(clean.encode(), damage))
    try:
        parse(stat(str(path)))
    except (BadInput, UsageError) as error:
        assert str(path) in str(error)
