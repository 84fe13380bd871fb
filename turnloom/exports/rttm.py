"""Who spoke when, as NIST's RTTM, and the extent of each recording as UEM."""

from turnloom.exports.destination import Destination
from turnloom.exports.selection import Selection
from turnloom.formats.names import field


def write(selection: Selection, destination: Destination) -> None:
    with (
        destination.by_split("{}.rttm", selection.splits) as turn_files,
        destination.by_split("{}.uem", selection.splits) as extent_files,
    ):
        for talk in selection.talks(with_words=False):
            name = field(talk.id)
            extent_files[talk.split].write(f"{name} 1 0.000 {talk.end_ms / 1000:.3f}\n")
            turn_files[talk.split].writelines(
                f"SPEAKER {name} 1 {start / 1000:.3f} {(end - start) / 1000:.3f} <NA> <NA> {field(speaker)} <NA> <NA>\n"
                for speaker, _, start, end in talk.turns
            )
