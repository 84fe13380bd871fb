import csv

import pytest

from turnloom.formats.cast import cast_csv, read_cast
from turnloom.schemas.errors import BadInput
from turnloom.storage.sources import stat

RISKY = ["=1+1", "+A", "-x", "@SUM(A1)", "007", "1e5", "3/4", "12345678901234567", "TRUE", "'quoted"]
PLAIN = ["7", "ES2002a", "0002f70f", 'Zoë, "the chair"', "NA"]


def test_cells_are_safe_in_a_spreadsheet_and_read_back_unchanged(tmp_path):
    table = tmp_path / "cast.csv"
    table.write_bytes(cast_csv([cell] * 5 for cell in RISKY + PLAIN))
    _, *rows = csv.reader(table.read_text("utf-8-sig").splitlines())
    assert rows == [[f"'{cell}"] * 5 for cell in RISKY] + [[cell] * 5 for cell in PLAIN]
    assert read_cast(stat(str(table))) == {cell: {cell: cell} for cell in RISKY + PLAIN}


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("conversation,speaker\nc,a\n", "needs the columns conversation, assistant"),
        ("conversation,assistant\nc,a\nc,a\n", "line 3: casts a in c a second time"),
        ("conversation,assistant,role\nc,a,You chair, firmly\n", "line 2: has more cells"),
        ("conversation,assistant\n,a\n", "line 2: names no conversation"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(tmp_path, text, fault):
    (table := tmp_path / "cast.csv").write_text(text)
    with pytest.raises(BadInput, match=fault):
        read_cast(stat(str(table)))
