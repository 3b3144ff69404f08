"""A column of text that stays small and quick at ten million cells."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, compress

import numpy as np

from mechopt.formulations.arrays import Bools

_MOST_PLAIN_COLUMNS = 40  # Each takes a pass over the text.


@dataclass(frozen=True)
class Column:
    """Each piece is a run of cells, one to a line, so a regular expression can check them all in one call.

    That also takes a tenth of the memory of separate strings. A line break within a cell is held as a zero byte, which
    no table may contain.
    """

    pieces: tuple[str, ...]

    @classmethod
    def of(cls, cells: list[str]) -> "Column":
        text = "\n".join(cells)
        if text.count("\n") >= len(cells):
            text = "\n".join(cell.replace("\n", "\0") for cell in cells)
        return cls((text,) if cells else ())

    def runs(self) -> Iterator[list[str]]:
        for piece in self.pieces:
            cells = piece.split("\n")
            yield [cell.replace("\0", "\n") for cell in cells] if "\0" in piece else cells

    def cells(self) -> list[str]:
        return list(chain.from_iterable(self.runs()))

    def take(self, keep: Bools) -> "Column":
        flags = iter(keep.tolist())
        return Column(tuple(piece for run in self.runs() for piece in Column.of(list(compress(run, flags))).pieces))

    def holds(self, text: str) -> bool:
        return any(text in piece for piece in self.pieces)


def cut_plain(text: str, separator: str, width: int, wanted: Iterable[int]) -> list[str] | None:
    """A piece for each `wanted` column of whole lines, cut as bytes, which is four times as quick as cell by cell.

    None unless the lines need no care: no quotes, no empty rows, `width` cells in each, and no space around a cell.
    """
    if width > _MOST_PLAIN_COLUMNS or '"' in text or not text.endswith("\n"):
        return None
    data = np.frombuffer(text.encode(errors="replace"), np.uint8).copy()
    ends = np.flatnonzero((data == ord(separator)) | (data == ord("\n")))
    if len(ends) != width * text.count("\n") or (data[ends[width - 1 :: width]] != ord("\n")).any():
        return None
    lengths = np.diff(ends, prepend=-1)
    filled = lengths > 1
    rims = data[np.concatenate([ends[filled] - 1, (ends - lengths + 1)[filled]])]
    if not filled.reshape(-1, width).any(1).all() or ((rims <= ord(" ")) | (rims > 127)).any():
        return None
    data[ends] = ord("\n")
    column_of = np.repeat(np.tile(np.arange(width, dtype=np.uint8), len(ends) // width), lengths)
    return [data[column_of == position][:-1].tobytes().decode() for position in wanted]
