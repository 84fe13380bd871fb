import pytest

from tests.layouts import write
from turnloom.formats.ctm import read_ctm
from turnloom.schemas.errors import BadInput
from turnloom.schemas.inputs import Line
from turnloom.storage.sources import stat


def test_kaldis_lines(tmp_path):
    text = "\ufeff;; note\r\n007 A 1.5 0.25 two 0.9\r\n\r\n007\tA 0.28 1 one\r\n007 B 0 1 <eps>\r\n"
    assert read_ctm(stat(str(write(tmp_path / "a.ctm", text)))) == {
        ("007", "A"): [Line("one", 280, 1280), Line("two", 1500, 1750)]
    }


@pytest.mark.parametrize("line", ["a 1 0.5 word", "a 1 x 1 word", "a 1 1 -1 word", "a 1 nan 1 word"])
def test_a_bad_line_is_named(tmp_path, line):
    with pytest.raises(BadInput, match=r"a\.ctm, line 2"):
        read_ctm(stat(str(write(tmp_path / "a.ctm", f"a 1 0 1 fine\n{line}"))))
