"""A dataset in other tools' formats. A format is a function that writes a selection to a destination."""

from collections.abc import Callable

from turnloom.exports import csv, ctm, jsonl, lhotse, moshi, nemo, rttm, textgrid
from turnloom.exports.destination import Destination
from turnloom.exports.selection import Selection

FORMATS: dict[str, Callable[[Selection, Destination], None]] = {
    "lhotse": lhotse.write,
    "nemo": nemo.write,
    "moshi": moshi.write,
    "textgrid": textgrid.write,
    "rttm": rttm.write,
    "ctm": ctm.write,
    "jsonl": jsonl.write,
    "csv": csv.write,
}
