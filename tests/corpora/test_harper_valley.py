import json

import pytest

from tests import layouts
from tests.layouts import Side, write
from turnloom.schemas.inputs import Line

HELLO = Line("hello there", 1200, 1900, ((1200, 1500), (1600, 1900)))


@pytest.fixture
def call(tmp_path, bursts):
    def call(name, agent=(HELLO,), caller=(HELLO,)):
        return layouts.harper_valley(tmp_path, name, Side("3", bursts[1], agent), Side("44", bursts[0], caller), 500)

    return call


def test_the_late_file_is_placed_on_the_calls_clock(tmp_path, call, read):
    call("c1")
    tracks = read("harper-valley", tmp_path)[0]["c1"].tracks
    assert [(track.speaker, track.person, track.offset_ms, track.lines) for track in tracks] == [
        ("agent", "3", 500, (HELLO,)),
        ("caller", "44", 0, (HELLO,)),
    ]


@pytest.mark.parametrize("caller", [None, [HELLO]])
def test_without_lines_the_offset_follows_from_the_lengths(tmp_path, call, read, caller):
    call("c1", None, caller)
    agent, _ = read("harper-valley", tmp_path)[0]["c1"].tracks
    assert (agent.offset_ms, agent.lines) == (500, None)


def test_the_human_words_keep_the_recognisers_times_where_they_agree(tmp_path, call, read):
    call("c1")
    path = tmp_path / "data/transcript/c1.json"
    write(path, json.dumps([e | {"human_transcript": "he~ <unk> there"} for e in json.loads(path.read_text())]))
    (line,) = read("harper-valley", tmp_path)[0]["c1"].tracks[0].lines
    assert (line.text, line.word_times) == ("he- [unintelligible] there", (None, None, (1600, 1900)))


def test_nothing_vanishes(tmp_path, call, read):
    for name in ("alone", "mute", "cut", "shape", "nameless"):
        call(name)
    for name in ("audio/agent/alone.wav", "audio/agent/mute.wav", "audio/caller/mute.wav", "metadata/nameless.json"):
        (tmp_path / "data" / name).unlink()
    write(tmp_path / "data/transcript/cut.json", '[{"start_ms"')
    write(tmp_path / "data/transcript/shape.json", '[{"start_ms": 1}]')
    calls, rejects = read("harper-valley", tmp_path)
    assert list(calls) == ["nameless"]
    assert {name: (row.reason, row.kind) for name, row in rejects.items()} == {
        "alone": ("missing_partner", "error"),
        "mute": ("missing_audio", "error"),
        "cut": ("bad_transcript", "error"),
        "shape": ("bad_transcript", "error"),
        "nameless": ("no_speaker_ids", "part"),
    }


def test_real_calls(data, read):
    calls, rejects = read("harper-valley", data / "harper-valley")
    assert not rejects
    assert [call.tracks[0].offset_ms for call in calls.values()] == [2051, 2080, 0, 0, 0, 2030]
    assert calls["0002f70f7386445b"].tracks[1].person == calls["0091a706bc604188"].tracks[1].person
