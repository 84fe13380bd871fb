import shutil

import pytest

from tests import layouts
from tests.layouts import Side, write
from turnloom.corpora.fisher import clean
from turnloom.media.audio import decode_audio
from turnloom.schemas.inputs import Line

HELLO, HI = Line("hello there", 100, 800), Line("hi", 1200, 1900)


@pytest.fixture
def call(tmp_path, bursts):
    def call(number, a=(HELLO,), b=(HI,), pins=("2602", "9017")):
        return layouts.fisher(tmp_path, number, Side(pins[0], bursts[0], a), Side(pins[1], bursts[1], b))

    return call


def find(root, pattern):
    return next(root.rglob(pattern))


def test_both_parts_are_read_with_a_channel_and_a_pin_per_side(tmp_path, call, read):
    call(1), call(5851, pins=("77", "2602"))
    calls, rejects = read("fisher", tmp_path)
    assert not rejects
    a, b = calls["fe_03_00001"].tracks
    assert (a.speaker, a.person, a.channel, a.lines) == ("A", "2602", 0, (HELLO,))
    assert (b.speaker, b.person, b.channel, b.lines) == ("B", "9017", 1, (HI,))
    assert [track.person for track in calls["fe_03_05851"].tracks] == ["77", "2602"]
    (waveform,) = decode_audio(b.audio, [(b.channel, 0)])
    assert waveform.read(1200, 1900).std() > 20 * waveform.read(0, 800).std()


@pytest.mark.parametrize(
    ("marked", "plain"),
    [
        ("(( oh yeah ))", "oh yeah"),
        ("i (( )) think", "i [unintelligible] think"),
        ("(( [laugh] ))", "[laughter]"),
        ("last[noise] spr- summer ", "last [noise] spr- summer"),
        ("a d._v._d. [[skip]]", "a d.v.d. [unintelligible]"),
        ("<spanish hola amigo> *yous", "hola amigo yous"),
        ("", ""),
    ],
)
def test_markup(marked, plain):
    assert clean(marked) == plain


def test_the_mistyped_start_in_call_11487_is_corrected_there_alone(tmp_path, call, read):
    for number in (11487, 11488):
        call(number, a=[Line("late", 31_090, 234_060), Line("early", 100_000, 101_000)])
    calls, _ = read("fisher", tmp_path)
    assert [line.start_ms for line in calls["fe_03_11487"].tracks[0].lines] == [100_000, 231_090]
    assert calls["fe_03_11488"].tracks[0].lines[0].start_ms == 31_090


def test_copies_case_and_windows_text_change_nothing(tmp_path, call, read):
    call(1)
    text, audio = find(tmp_path, "*00001.txt"), find(tmp_path, "*00001.sph")
    write(text.parents[2] / "bbn_orig" / "000" / text.name, "not a transcript")
    write(text, b"\xef\xbb\xbf" + text.read_bytes().replace(b"\n", b"\r\n"))
    shutil.copytree(text.parents[2], tmp_path / "second copy" / "data")
    audio.rename(audio.with_name("FE_03_00001.WAV"))
    write(tmp_path / "0" / audio.name, "")
    calls, rejects = read("fisher", tmp_path)
    assert not rejects
    assert [(track.lines, track.audio.path[-3:]) for track in calls["fe_03_00001"].tracks] == [
        ((HELLO,), "WAV"),
        ((HI,), "WAV"),
    ]


def test_a_call_without_a_transcript_is_left_to_whisper(tmp_path, call, read):
    call(1, None, None)
    calls, rejects = read("fisher", tmp_path)
    assert [track.lines for track in calls["fe_03_00001"].tracks] == [None, None]
    assert not rejects


def test_nothing_vanishes(tmp_path, call, read):
    for number in (1, 2, 3, 4, 5, 446, 901, 902):
        call(number)
    for name in ("00002.sph", "00003.sph", "00003.txt", "00901.sph", "00902.sph", "00902.txt"):
        find(tmp_path, f"*{name}").unlink()
    write(find(tmp_path, "*00004.txt"), "# fe_03_00004.sph\n\n0.10 0.80 A: fine\n\n1.2")
    write(find(tmp_path, "*00005.txt"), "")
    write(tmp_path / "other.wav", "")
    calls, rejects = read("fisher", tmp_path)
    assert list(calls) == ["fe_03_00001"]
    assert {name: (row.reason, row.kind) for name, row in rejects.items()} == {
        "fe_03_00002": ("missing_audio", "error"),
        "fe_03_00003": ("not_downloaded", "filter"),
        "fe_03_00004": ("bad_transcript", "error"),
        "fe_03_00005": ("empty_file", "error"),
        "fe_03_00446": ("known_bad_audio", "filter"),
        "fe_03_00901": ("missing_audio", "filter"),
        "other.wav": ("not_in_layout", "filter"),
    }
    assert "fe_03_00004.txt, line 5" in rejects["fe_03_00004"].detail


def test_calls_missing_from_calldata_use_pindata_or_are_reported(tmp_path, call, read):
    call(1), call(2)
    table = write(find(tmp_path, "*calldata.tbl"), layouts.CALLDATA)
    rows = "PIN,SEX,AGE\n41,M,41,14,English,OR,2,00001_A/m.a;09955_B/m.a\n42,F,NA,NA,NA,NA,1,00001_B/f.o\n"
    write(table.with_name("fe_03_pindata.tbl"), rows)
    calls, rejects = read("fisher", tmp_path)
    people = [track.person for conversation in calls.values() for track in conversation.tracks]
    assert people == ["41", "42", "fe_03_00002#A", "fe_03_00002#B"]
    assert [(row.item, row.kind) for row in rejects.values()] == [("fe_03_00002", "part")]


def test_real_transcripts(tmp_path, data, call, read):
    call(92)
    shutil.copyfile(data / "fisher-excerpts/transcript-format/fe_03_00092.txt", find(tmp_path, "*00092.txt"))
    b = read("fisher", tmp_path)[0]["fe_03_00092"].tracks[1]
    assert b.lines == (Line("hello", 0, 1210), Line("oh yeah", 12_390, 14_070))
