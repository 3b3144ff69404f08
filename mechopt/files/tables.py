"""The one reader of tables, and the one writer."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from mechopt.files import numerals
from mechopt.files.column import Column
from mechopt.files.delimited import MAX_CHARACTERS, Cells, Grid, read_grid
from mechopt.files.delimited import column_key as column_key
from mechopt.files.disk import PathLike, reading, replacing
from mechopt.formulations.arrays import Bools, Floats, Ints
from mechopt.formulations.errors import InputError, suggestion

DecimalMark = Literal[".", ","]

_AMBIGUOUS = 'is ambiguous; set the decimal mark (decimal = "." or ",", or --decimal)'
# A spreadsheet that expects another separator starts a new cell at a semicolon, tab or line break too.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[-=+@\uff1d\uff0b\uff0d\uff20])")


@dataclass(frozen=True, eq=False)
class Table:
    """The cells below the header as text. Empty rows are left out."""

    path: Path
    grid: Grid
    decimal: DecimalMark | None

    def __len__(self) -> int:
        return len(self.grid.rows)

    @property
    def columns(self) -> list[str]:
        return list(self.grid.names)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """Indexed by row number in the file. On a large table this is slow; `len`, `labels` and `numbers` are not."""
        columns = {position: column.cells() for position, column in enumerate(self.grid.columns)}
        return pd.DataFrame(columns, index=self.grid.rows, dtype=str).set_axis(self.columns, axis=1)

    def find(self, name: str) -> str | None:
        matches = [column for column in self.columns if column_key(column) == column_key(name)]
        if len(matches) > 1:
            raise InputError(f"{self.path}: {len(matches)} columns are named {name!r}")
        return matches[0] if matches else None

    def text(self, name: str) -> "pd.Series[str]":
        return pd.Series(self._column(name).cells(), index=self.grid.rows, dtype=str, name=self.find(name))

    def labels(self, name: str) -> tuple[Ints, Cells]:
        """A code for each row, and the distinct cells that the codes stand for, in order of first appearance."""
        codes, distinct = pd.factorize(np.array(self._column(name).cells(), dtype=object))
        return codes, np.asarray(distinct)

    def error(self, position: int, name: str, cause: str) -> InputError:
        """An error that names the cell in the row at `position`."""
        cell = self._column(name).cells()[position]
        fault = f"{cell[:40]!r} {cause}" if cell else "the cell is empty"
        return InputError(f"{self.path}: row {self.grid.rows[position]}, column {name!r}: {fault}")

    def where(self, conditions: Mapping[str, Any]) -> "Table":
        """The rows in which each named column holds its value, or one of its list of values."""
        if not conditions:
            return self
        keep = np.logical_and.reduce([self.matches(name, wanted) for name, wanted in conditions.items()])
        if not keep.any():
            raise InputError(f"{self.path}: no row meets all the conditions on {', '.join(map(repr, conditions))}")
        columns = [column.take(keep) for column in self.grid.columns]
        return replace(self, grid=self.grid._replace(columns=columns, rows=self.grid.rows[keep]))

    def matches(self, name: str, wanted: Any) -> Bools:
        """Which rows hold one of the values, whatever its case, spacing or spelling as a number. Each must occur."""
        codes, distinct = self.labels(name)
        keys = np.array([_cell_key(cell) for cell in distinct], dtype=object)
        readings = self._readings(Column.of(distinct.tolist()))
        found = np.zeros(len(distinct), dtype=bool)
        for value in wanted if isinstance(wanted, list | tuple) else [wanted]:
            if isinstance(value, dict | list):
                raise InputError(f"the condition on {name!r} must be a value or a list of values, not {value!r:.60}")
            number = numerals.read_as(Column.of([str(value).strip()]), ".")[0]
            exact = abs(number) < 2**53  # Longer identifiers differ in digits that a float does not hold.
            same, *others = ((keys == _cell_key(str(value))) | ((read == number) & exact) for read in readings)
            if others and (doubt := same != others[0]).any():
                raise self.error(int(doubt[codes].argmax()), name, _AMBIGUOUS)
            if not same.any():
                choices = [cell[:40] for cell in distinct[:1000]]
                raise InputError(f"{self.path}: no row has {value!r} in column {name!r}; {suggestion(value, choices)}")
            found |= same
        return found[codes]

    def numbers(self, names: Sequence[str], *, signed: bool = False, blanks: bool = False) -> Floats:
        """(rows, columns) of numbers. One decimal mark must fit them all, beyond doubt.

        They may be negative only if `signed`. With `blanks`, an empty cell or one such as "NA" gives NaN.
        """
        columns = [self._column(name) for name in names]

        def read(mark: str) -> Floats:
            return np.array([numerals.read_as(column, mark) for column in columns])

        def require_none(bad: Bools, cause: str) -> None:
            if bad.any():
                column, row = divmod(int(bad.argmax()), len(self))
                raise self.error(row, names[column], cause)

        mark, *others = self._marks(columns)
        numbers = read(mark)
        if others and np.isnan(numbers).any() and np.isnan(other := read(others[0])).sum() < np.isnan(numbers).sum():
            mark, numbers, others = others[0], other, []
        unread = np.isnan(numbers)
        for row, column in zip(unread, columns, strict=True):
            if blanks and row.any():
                row[row.copy()] = [not numerals.is_blank(cell) for cell in column.take(row).cells()]
        require_none(unread, f"is not a number with {mark!r} as the decimal mark")
        if others and all(numerals.all_fit(column, others[0]) for column in columns):
            require_none((read(others[0]) != numbers) & ~np.isnan(numbers), _AMBIGUOUS)
        require_none(np.isinf(numbers), "is infinite")
        require_none((numbers < 0) & (not signed), "is negative")
        if len(signs := sorted(set().union(*map(numerals.currencies, columns)))) > 1:
            raise InputError(f"{self.path}: the amounts are in {' and '.join(signs)}; convert them to one currency")
        return numbers.T

    def _column(self, name: str) -> Column:
        if (column := self.find(name)) is None:
            raise InputError(f"{self.path}: no column is named {name!r}; {suggestion(name, self.columns)}")
        return self.grid.columns[self.grid.names.index(column)]

    def _marks(self, columns: list[Column]) -> list[str]:
        """The decimal marks that these cells may have, the likelier first."""
        if self.decimal:
            return [self.decimal]
        commas = any(column.holds(",") for column in columns)
        # In a comma-separated file a point is a decimal mark. Anywhere else, 1.234 and 1,234 can mean two things.
        if not commas and self.grid.separator == ",":
            return ["."]
        start = Column(tuple(piece[:5000].rpartition("\n")[0] for column in columns for piece in column.pieces[:1]))
        return sorted(numerals.MARKS, key=lambda mark: not numerals.all_fit(start, mark))

    def _readings(self, cells: Column) -> list[Floats]:
        """Cells that need not all be numbers, under each of the marks that fit the most of them."""
        readings = [numerals.read_as(cells, mark) for mark in self._marks([cells])]
        fewest = min(np.isnan(reading).sum() for reading in readings)
        return [reading for reading in readings if np.isnan(reading).sum() == fewest]


def _cell_key(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).split()).casefold()


def read_table(
    path: Path,
    columns: Sequence[str] = (),
    *,
    width: int = 1,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
    only: bool = False,
    optional: Sequence[str] = (),
) -> Table:
    """Read a delimited file. The header is the first row that names `columns`.

    If no names are known, it is the row above the first that holds `width` numbers.
    To save time and memory, `only` keeps no columns but those named here or as `optional`.
    """
    with reading(path, MAX_CHARACTERS):
        return Table(path, read_grid(path, columns, width, encoding, [*columns, *optional] if only else None), decimal)


def csv_text(table: pd.DataFrame) -> str:
    """The table as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def inert(cell: object) -> object:
        if not isinstance(cell, str):
            return cell
        text = cell.replace("\r\n", "\n").replace("\r", "\n")  # A bare return would not be quoted.
        return _FORMULA.sub(r"\1'", text)

    safe = table.apply(lambda column: column if column.dtype.kind in "biuf" else column.map(inert))
    return pd.DataFrame(safe).rename(columns=inert).to_csv(index=False, lineterminator="\n")


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    with replacing(path) as draft:
        draft.write_text(csv_text(table), encoding="utf-8")
