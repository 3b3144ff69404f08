"""Finding a table's header below any titles."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import pairwise

from mechopt.files.numerals import is_blank, is_number
from mechopt.formulations.errors import InputError, suggestion
from mechopt.formulations.words import counted

ROWS_SEARCHED = 50

Rows = list[list[str]]


def column_key(name: str) -> str:
    """Headers match whatever their case and spacing."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def header_names(row: list[str]) -> list[str]:
    return [unicodedata.normalize("NFC", cell.strip()) for cell in row]


def count_filled(row: list[str]) -> int:
    return sum(map(bool, row))


def counts_up(names: Sequence[str]) -> bool:
    """Whether names are 0, 1, 2... or 1, 2, 3..., as numbered columns are."""
    return any(list(names) == [str(start + step) for step in range(len(names))] for start in (0, 1))


@dataclass(frozen=True)
class HeaderSearch:
    """The header is the first row that names all the `columns`.

    With none, it stands above the first row of `width` numbers, and may number its columns. `only` lists the columns
    to keep, and `optional` those whose name shows a row to be the header.
    """

    columns: Sequence[str]
    optional: Sequence[str]
    width: int
    only: Sequence[str] | None

    def find(self, readings: Mapping[str, Rows]) -> dict[str, int]:
        """The header's position in each reading that has one: the top rows by each separator, or of each sheet."""
        positions = {name: self._position(rows) for name, rows in readings.items()}
        if found := {name: position for name, position in positions.items() if position is not None}:
            return found
        seen = [row for rows in readings.values() for row in rows if any(row)]
        if not seen:
            raise InputError("the file is empty")
        likeliest = max(seen, key=self._likeness)
        for name in self.columns:
            if column_key(name) not in map(column_key, likeliest):
                raise InputError(f"no column is named {name!r}; {suggestion(name, [cell[:40] for cell in likeliest])}")
        raise InputError(f"found no header row with rows of {counted(self.width, 'number')} below it")

    def _position(self, rows: Rows) -> int | None:
        filled = [position for position, row in enumerate(rows) if any(row)]
        if self.columns:
            wanted = set(map(column_key, self.columns))
            return next((position for position in filled if wanted <= set(map(column_key, rows[position]))), None)
        numbers = [list(filter(is_number, rows[position])) for position in filled]
        labelled = [not set(map(column_key, self.optional)).isdisjoint(map(column_key, row)) for row in rows]
        for (position, own), (below, its) in pairwise(zip(filled, numbers, strict=True)):
            names_columns = len(own) < self.width or labelled[position] or counts_up(own)
            above_header = labelled[below] or (counts_up(its) and count_filled(rows[position]) < self.width)
            if len(its) >= self.width and names_columns and (labelled[position] or not above_header):
                # Rows of data with gaps may lie between the header and the first full row.
                above = (earlier for earlier in reversed(filled) if earlier <= position)
                return next((row for row in above if labelled[row] or self._heads(rows[row], rows[below])), position)
            if count_filled(rows[position]) == len(own) >= self.width:
                break
        return None

    def _heads(self, row: list[str], data: list[str]) -> bool:
        """Whether a row names or numbers enough of the columns in which `data` has numbers."""
        cells = [cell for cell, below in zip(row, data, strict=False) if is_number(below) and not is_blank(cell)]
        numbers = list(filter(is_number, cells))
        return len(cells) >= self.width and (counts_up(numbers) or len(cells) - len(numbers) >= self.width)

    def _likeness(self, row: list[str]) -> tuple[int, int, int]:
        wanted = set(map(column_key, self.columns))
        keys = [column_key(cell[:80]) for cell in row[:200]]
        near = sum(bool(get_close_matches(name, keys, n=1, cutoff=0.75)) for name in sorted(wanted)[:10])
        return len(wanted & set(map(column_key, row))), near, count_filled(row)
