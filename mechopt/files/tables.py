"""The one reader of tables, and the one writer."""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from mechopt.files.disk import PathLike, reading, replacing
from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import InputError, TooLargeError, located, suggestion

DecimalMark = Literal[".", ","]

MAX_CHARACTERS = 1 << 30

_SEPARATORS = ("\t", ";", "|", ",")
_LINES_ABOVE_HEADER = 50
_DECORATION = r"^[\s$€£¥₹]+|[\s$€£¥₹]+$"
_SUMMARY = r"((grand |sub-?)?totals?|sum|mean|average):?"
_GROUPING = "[ '\u2019\u00a0\u202f]"
_SPELLINGS = {
    mark: rf"[+-]?(?:(?:\d+|[1-9]\d{{0,2}}(?:(?:[{other}]|{_GROUPING})\d{{3}})+)(?:[{mark}]\d*)?|[{mark}]\d+)"
    r"(?:[eE][+-]?\d+)?"
    for mark, other in (".,", ",.")
}


def column_key(name: str) -> str:
    """Headers match whatever their case and spacing."""
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


@dataclass(frozen=True)
class Table:
    """The cells below the header as text, indexed by row number in the file. Empty rows are left out."""

    path: Path
    cells: pd.DataFrame
    separator: str
    decimal: DecimalMark | None

    @property
    def columns(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str | None:
        matches = [column for column in self.columns if column_key(column) == column_key(name)]
        if len(matches) > 1:
            raise InputError(f"{self.path}: {len(matches)} columns are named {name!r}")
        return matches[0] if matches else None

    def text(self, name: str) -> "pd.Series[str]":
        if (column := self.find(name)) is None:
            raise InputError(f"{self.path}: no column is named {name!r}; {suggestion(name, self.columns)}")
        return self.cells[column].str.strip()

    def where(self, conditions: Mapping[str, Any]) -> "Table":
        """The rows in which each named column holds its value, or one of its list of values."""
        keep = np.ones(len(self.cells), dtype=bool)
        for name, wanted in conditions.items():
            codes, distinct = pd.factorize(self.text(name))
            spelt = pd.Series(distinct)
            keys = spelt.map(lambda cell: " ".join(cell.split()).casefold())
            marks = [self.decimal] if self.decimal else ".,"
            numbers = min((_read_as(spelt, mark) for mark in marks), key=lambda read: np.isnan(read).sum())
            found = np.zeros(len(distinct), dtype=bool)
            for value in wanted if isinstance(wanted, list | tuple) else [wanted]:
                key = " ".join(str(value).split()).casefold()
                same = (keys == key).to_numpy() | (numbers == _read_as(pd.Series([key]), ".")[0])
                if not same.any():
                    raise InputError(
                        f"{self.path}: no row has {value!r} in column {name!r}; {suggestion(value, distinct)}"
                    )
                found |= same
            keep &= found[codes]
        if not keep.any():
            raise InputError(f"{self.path}: no row meets all the conditions on {', '.join(conditions)}")
        return replace(self, cells=self.cells[keep])

    def numbers(self, names: Sequence[str], *, signed: bool = False) -> Floats:
        """(rows, columns) of numbers, negative only if `signed`. One decimal mark must fit them all, beyond doubt."""
        columns = [self.text(name) for name in names]
        codes, distinct = pd.factorize(pd.concat(columns))
        spelt = pd.Series(distinct).str.replace(_DECORATION, "", regex=True).str.replace("\u2212", "-")
        readings = {mark: _read_as(spelt, mark) for mark in ([self.decimal] if self.decimal else ".,")}

        def refuse(bad: np.ndarray, cause: str) -> InputError:
            column, row = divmod(int(bad[codes].argmax()), len(self.cells))
            cell = f"{columns[column].iloc[row][:40]!r} {cause}" if columns[column].iloc[row] else "the cell is empty"
            return InputError(f"{self.path}: row {self.cells.index[row]}, column {names[column]!r}: {cell}")

        mark = min(readings, key=lambda mark: np.isnan(readings[mark])[codes].sum())
        numbers = readings[mark]
        if np.isnan(numbers).any():
            raise refuse(np.isnan(numbers), f"is not a number with {mark!r} as the decimal mark")
        # In a comma-separated file a point is a decimal mark. Anywhere else, 1.234 and 1,234 can mean two things.
        conventional = self.separator == "," and not spelt.str.contains(",").any()
        for other in readings.values():
            if not conventional and not np.isnan(other).any() and (other != numbers).any():
                raise refuse(
                    other != numbers, 'is ambiguous; set the decimal mark (decimal = "." or ",", or --decimal)'
                )
        if (bad := ~np.isfinite(numbers) | ((numbers < 0) & (not signed))).any():
            raise refuse(bad, "is infinite" if signed else "is negative or infinite")
        return np.asarray(numbers[codes].reshape(len(names), -1).T)


def _read_as(spelt: "pd.Series[str]", mark: str) -> Floats:
    """The numbers if `mark` is the decimal mark, and NaN where that is no valid spelling."""
    valid = spelt[spelt.str.fullmatch(_SPELLINGS[mark])]
    plain = valid.str.replace(f"[{'.,'.replace(mark, '')}]|{_GROUPING}", "", regex=True).str.replace(",", ".")
    return np.asarray(plain.astype(float).reindex(spelt.index), dtype=float)


def read_table(
    path: Path,
    columns: Sequence[str] = (),
    *,
    width: int = 1,
    decimal: DecimalMark | None = None,
    encoding: str = "utf-8",
) -> Table:
    """Read a delimited file. The header is the first row that names `columns`.

    If no names are known, it is the row above the first that holds `width` numbers.
    """
    with reading(path):
        text = _read_text(path, encoding)
        separator, header_row, header = _find_header(text, columns, width)
        with _parsing():
            cells = pd.read_csv(
                io.StringIO(text),
                sep=separator,
                header=None,
                names=range(len(header) + 1),
                index_col=False,
                skiprows=header_row + 1,
                dtype=str,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        cells.index = pd.RangeIndex(header_row + 2, header_row + 2 + len(cells))
        filled = cells.apply(lambda column: column.str.strip() != "")
        if (overflow := filled.iloc[:, -1]).any():
            with located(f"row {overflow.idxmax()}"):
                raise InputError(f"more cells than the header has; quote any number that contains {separator!r}")
        names = [name or f"column {position + 1}" for position, name in enumerate(header)]
        named = [position for position, name in enumerate(header) if name or filled[position].any()]
        cells = cells.loc[filled.any(axis=1), named].set_axis([names[position] for position in named], axis=1)
        if cells.empty:
            raise InputError("there are no rows below the header")
        for row, *labels in cells.tail(5).itertuples(name=None):
            if summary := [label for label in labels if re.fullmatch(_SUMMARY, label.strip(), re.IGNORECASE)]:
                raise InputError(f"row {row} is labelled {summary[0]!r}, so it is a summary and not data; delete it")
    return Table(path, cells, separator, decimal)


@contextmanager
def _parsing() -> Iterator[None]:
    """pandas only warns when it drops the surplus cells of a first row."""
    try:
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            yield
    except pd.errors.ParserWarning:
        raise InputError("the first row below the header has more cells than the header") from None
    except pd.errors.ParserError as error:
        detail = re.sub(r"Expected \d+ fields in line (\d+), saw \d+", r"row \1 has more cells", str(error))
        raise InputError(f"the rows do not fit the header: {detail.split('error: ')[-1].strip()}") from None


def _read_text(path: Path, encoding: str) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as file:
            text = file.read(MAX_CHARACTERS + 1)
    except UnicodeError:
        raise InputError(f'is not {encoding} text; name its encoding (encoding = "cp1252", or --encoding)') from None
    except (LookupError, zlib.error) as error:
        raise InputError(str(error)) from None
    if len(text) > MAX_CHARACTERS:
        raise TooLargeError(f"a table may have at most {MAX_CHARACTERS:,} characters")
    return text.removeprefix("\ufeff")


def _find_header(text: str, columns: Sequence[str], width: int) -> tuple[str, int, list[str]]:
    """The separator, and the header's position and names. The separator is the one that gives the most names."""
    wanted = set(map(column_key, columns))
    found, widest = [], [""]
    for separator in _SEPARATORS:
        try:
            lines = csv.reader(io.StringIO(text[:1_000_000]), delimiter=separator, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in islice(lines, _LINES_ABOVE_HEADER)]
        except csv.Error:
            continue
        rows_with_text = [position for position, row in enumerate(rows) if any(row)]
        for position, below in zip(rows_with_text, [*rows_with_text[1:], None], strict=False):
            row = rows[position]
            widest = max(widest, row, key=len)
            if wanted:
                is_header = wanted <= set(map(column_key, row))
            else:
                is_header = below is not None and _count_numbers(rows[below]) >= width > _count_numbers(row)
            if is_header:
                found.append((separator, position, row))
                break
            if not wanted and _count_numbers(row) >= width and sum(map(bool, row)) == _count_numbers(row):
                break
    if found:
        separator, position, row = max(found, key=lambda match: sum(map(bool, match[2])))
        # A single column shows no separator, and its commas, if any, belong to its numbers.
        return (separator if len(row) > 1 or "," in text else ","), position, row
    if not text.strip():
        raise InputError("the file is empty")
    for name in columns:
        if column_key(name) not in map(column_key, widest):
            raise InputError(f"no column is named {name!r}; {suggestion(name, [cell[:40] for cell in widest])}")
    raise InputError(f"found no header row with rows of {width} number{'s' * (width > 1)} below it")


def _count_numbers(row: list[str]) -> int:
    spelling = "|".join(_SPELLINGS.values())
    return sum(re.fullmatch(spelling, re.sub(_DECORATION, "", cell)) is not None for cell in row)


def csv_text(table: pd.DataFrame) -> str:
    """The table as CSV, with an apostrophe before any text that a spreadsheet would run as a formula."""

    def inert(cell: object) -> object:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    return table.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\n")


def write_csv(table: pd.DataFrame, path: PathLike) -> None:
    with replacing(path) as draft:
        draft.write_text(csv_text(table), encoding="utf-8")
