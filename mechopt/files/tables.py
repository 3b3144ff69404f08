"""The one reader of tables, and the one writer."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from mechopt.files import numerals
from mechopt.files.column import Column
from mechopt.files.delimited import MAX_CHARACTERS, Grid, read_grid
from mechopt.files.delimited import column_key as column_key
from mechopt.files.disk import PathLike, reading, replacing
from mechopt.formulations.arrays import Bools, Floats, Ints, chunks
from mechopt.formulations.errors import InputError, suggestion

if TYPE_CHECKING:
    import pandas as pd

DecimalMark = Literal[".", ","]
Cells = NDArray[np.object_]

_AMBIGUOUS = 'is ambiguous; set the decimal mark (decimal = "." or ",", or --decimal)'
_SIGNS = "-=+@\uff1d\uff0b\uff0d\uff20"
_RISKY = re.compile(f"[{_SIGNS}\r]")
# A spreadsheet that expects another separator starts a new cell at a semicolon, tab or line break too.
_FORMULA = re.compile(rf'(^|[;\t\n])(?=[\s"]*[{_SIGNS}])')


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

    def find(self, name: str) -> str | None:
        """The header's own spelling of a name."""
        matches = self._spellings.get(column_key(name), [])
        if len(matches) > 1:
            raise InputError(f"{self.path}: {len(matches)} columns are named {name!r}; rename all but one")
        return matches[0] if matches else None

    def text(self, name: str) -> Cells:
        return np.array(self._column(name).cells(), dtype=object)

    def labels(self, name: str) -> tuple[Ints, Cells]:
        """A code for each row, and the distinct cells that the codes stand for, in order of first appearance."""
        seen: dict[str, int] = defaultdict(count().__next__)
        codes = np.fromiter(map(seen.__getitem__, chain.from_iterable(self._column(name).runs())), np.int64, len(self))
        return codes, np.array(list(seen), dtype=object)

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

    def blanking(self, name: str, pattern: str) -> "Table":
        """The table with no text in those cells of a column that match `pattern`, whatever their case."""
        old, cell = self._column(name), re.compile(rf"^(?:{pattern})$", re.IGNORECASE | re.MULTILINE)
        new = Column(tuple(cell.sub("", piece) for piece in old.pieces))
        return replace(self, grid=self.grid._replace(columns=[new if c is old else c for c in self.grid.columns]))

    def matches(self, name: str, wanted: Any) -> Bools:
        """Which rows hold one of the values, whatever its case, spacing or spelling as a number. Each must occur."""
        codes, distinct = self.labels(name)
        keys = np.array([_cell_key(cell) for cell in distinct], dtype=object)
        readings = [read[0] for read in self._readings([Column.of(distinct.tolist())]).values()]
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

        def require_none(bad: Bools, cause: str) -> None:
            if bad.any():
                column, row = divmod(int(bad.argmax()), len(self))
                raise self.error(row, names[column], cause)

        (mark, numbers), *others = self._readings(columns).items()
        unread = np.isnan(numbers)
        for row, column in zip(unread, columns, strict=True):
            if blanks and row.any():
                row[row.copy()] = [not numerals.is_blank(cell) for cell in column.take(row).cells()]
        require_none(unread, f"is not a number with {mark!r} as the decimal mark")
        for _, other in others:
            require_none((other != numbers) & ~np.isnan(numbers), _AMBIGUOUS)
        require_none(np.isinf(numbers), "is infinite")
        if not signed:
            require_none(numbers < 0, "is negative")
        if len(signs := sorted(set().union(*map(numerals.currencies, columns)))) > 1:
            raise InputError(f"{self.path}: the amounts are in {' and '.join(signs)}; convert them to one currency")
        return numbers.T

    def _column(self, name: str) -> Column:
        if (column := self.find(name)) is None:
            raise InputError(f"{self.path}: no column is named {name!r}; {suggestion(name, self.columns)}")
        return self.grid.columns[self.grid.names.index(column)]

    @cached_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings = defaultdict(list)
        for name in self.grid.names:
            spellings[column_key(name)].append(name)
        return spellings

    def _readings(self, columns: list[Column]) -> dict[str, Floats]:
        """(columns, rows) of numbers or NaN, under each of the decimal marks that fit the most cells."""
        # In a comma-separated file a point is a decimal mark. Anywhere else, 1.234 and 1,234 can mean two things.
        doubtful = "," if self.grid.separator == "," else ",."
        marks: Sequence[str] = self.decimal or "."
        if not self.decimal and any(column.holds(mark) for column in columns for mark in doubtful):
            fitting = [mark for mark in numerals.MARKS if all(numerals.all_fit(column, mark) for column in columns)]
            marks = fitting or numerals.MARKS
        readings = {mark: np.array([numerals.read_as(column, mark) for column in columns]) for mark in marks}
        unread = {mark: np.isnan(reading).sum() for mark, reading in readings.items()}
        return {mark: reading for mark, reading in readings.items() if unread[mark] == min(unread.values())}


def _cell_key(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).split()).casefold().rstrip(".")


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


def csv_text(columns: Sequence[tuple[Any, NDArray[Any]]]) -> str:
    """Named arrays as CSV, a row for each entry. Text that a spreadsheet would run gets an apostrophe before it."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_inert(name) for name, _ in columns)
    for part in chunks(columns[0][1].size if columns else 0, len(columns), 1 << 16):
        writer.writerows(zip(*(_fields(array.flat[part]) for _, array in columns), strict=True))
    return text.getvalue()


def _fields(cells: NDArray[Any]) -> Any:
    if cells.dtype.kind not in "iuf":
        texts = cells.tolist()
        return map(_inert, texts) if _RISKY.search("".join(map(str, texts))) else texts
    distinct, position = np.unique(cells + 0, return_inverse=True)  # Spelling is slow, and -0.0 is ugly.
    return np.array(list(map(str, distinct.tolist())), dtype=object)[position].tolist()


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str) or not _RISKY.search(cell):
        return cell
    return _FORMULA.sub(r"\1'", re.sub(r"\r\n?", "\n", cell))  # A bare return would not be quoted.


def write_csv(table: "pd.DataFrame", path: PathLike) -> None:
    text = csv_text(
        [(name, column.astype(object).where(column.notna(), None).to_numpy()) for name, column in table.items()]
    )
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")
