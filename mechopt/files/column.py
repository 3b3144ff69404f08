"""A column of text that stays small and quick at ten million cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, compress

from mechopt.formulations.arrays import Bools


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
