"""Cutting a delimited file into cells: where its header is, what separates its columns, and whether its rows fit."""

import csv
import gzip
import io
import re
import unicodedata
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mechopt.files.column import Column
from mechopt.files.numerals import is_number
from mechopt.formulations.arrays import Bools, Ints
from mechopt.formulations.errors import InputError, TooLargeError, suggestion

MAX_CHARACTERS = 1 << 32
MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000

_SEPARATORS = ("\t", ";", "|", ",")
_LINES_ABOVE_HEADER = 50
_HEAD_CHARACTERS = 1_000_000
_CELLS_AT_ONCE = 1 << 20
_SUMMARY = r"((grand |sub-?)?totals?|sum|mean|average):?"

Cells = NDArray[np.object_]


class Grid(NamedTuple):
    """Each column's name and stripped cells, and each row's number in the file."""

    names: list[str]
    columns: list[Column]
    rows: Ints
    separator: str


def column_key(name: str) -> str:
    """Headers match whatever their case and spacing."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def read_grid(path: Path, wanted: Sequence[str], width: int, encoding: str, only: Sequence[str] | None) -> Grid:
    """Read a piece at a time, keeping every column or `only` those named."""
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise InputError("is a workbook; save the sheet as CSV")
    with (
        _parsing(encoding),
        (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as file,
    ):
        source = _Source(file)
        separator, header_row, header = _find_header(source.head, wanted, width)
        if len(header) > MAX_COLUMNS:
            raise TooLargeError(f"a table may have at most {MAX_COLUMNS:,} columns")
        keys = set(map(column_key, header if only is None else only))
        kept: dict[int, list[Column]] = {k: [] for k, name in enumerate(header) if column_key(name) in keys}
        rows: list[Ints] = []
        last: list[tuple[int, list[str]]] = []
        for piece in pd.read_csv(
            source,
            sep=separator,
            header=None,
            names=range(len(header) + 1),
            index_col=False,
            skiprows=header_row + 1,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=_CELLS_AT_ONCE // len(header),
            low_memory=False,
        ):
            numbers, cells = piece.index.to_numpy() + header_row + 2, piece.to_numpy()
            if numbers.max(initial=0) > MAX_ROWS:
                raise TooLargeError(f"a table may have at most {MAX_ROWS:,} rows")
            _require_fit(cells, numbers, separator, source.quoted)
            filled = _filled(cells)
            for position, parts in kept.items():
                parts.append(Column.of(list(map(str.strip, cells[filled, position].tolist()))))
            rows.append(numbers[filled])
            last = [*last, *((numbers[k], cells[k].tolist()) for k in np.flatnonzero(filled)[-5:])][-5:]
    if not last:
        raise InputError("there are no rows below the header")
    for row, labels in last:
        if summary := [label for label in labels if re.fullmatch(_SUMMARY, label.strip(), re.IGNORECASE)]:
            raise InputError(f"row {row} is labelled {summary[0]!r}, so it is a summary and not data; delete it")
    columns = {position: Column.chain(parts) for position, parts in kept.items()}
    named = [position for position, column in columns.items() if header[position] or any(column.cells())]
    names = [header[position] or f"column {position + 1}" for position in named]
    return Grid(names, [columns[position] for position in named], np.concatenate(rows), separator)


class _Source(io.TextIOBase):
    """A file whose `head` can be looked at before it is read, and whose size is watched: gzip hides it."""

    def __init__(self, file: IO[Any]) -> None:
        self._file, self._characters, self.quoted = file, 0, False
        self.head = self._more().removeprefix("\ufeff")
        self._unread = io.StringIO(self.head)

    def read(self, size: int | None = -1, /) -> str:
        if text := self._unread.read(size):
            return text
        self._unread = io.StringIO(self._more())
        return self._unread.read(size)

    def _more(self) -> str:
        text: str = self._file.read(_HEAD_CHARACTERS)
        self._characters += len(text)
        self.quoted |= '"' in text
        if self._characters > MAX_CHARACTERS:
            raise TooLargeError(f"a table may have at most {MAX_CHARACTERS:,} characters")
        if len(text) == _HEAD_CHARACTERS and "\n" not in text:
            raise TooLargeError(f"a line may have at most {_HEAD_CHARACTERS:,} characters")
        if "\0" in text:  # pandas would end the cell there.
            raise InputError('holds zero bytes; it is damaged, or needs its encoding named (encoding = "utf-16")')
        return text


def _filled(cells: Cells) -> Bools:
    """Which rows hold any text. The first column settles nearly all of them."""
    empty = np.arange(len(cells))
    for column in cells.T:
        empty = empty[~np.fromiter(map(str.strip, column[empty].tolist()), dtype=bool, count=len(empty))]
    filled = np.ones(len(cells), dtype=bool)
    filled[empty] = False
    return filled


def _require_fit(cells: Cells, numbers: Ints, separator: str, quoted: bool) -> None:
    """No row spills into the spare last column, and no stray pair of quotes has swallowed the rows between them."""
    if "".join(cells[:, -1].tolist()).strip():
        row = numbers[_filled(cells[:, -1:]).argmax()]
        raise InputError(f"row {row}: more cells than the header has; quote any number that contains {separator!r}")
    for position, column in enumerate(cells.T[:-1] if quoted else ()):
        if "\n" in "".join(column.tolist()):
            for row, cell in zip(numbers, column, strict=True):
                counts = [line.count(separator) for line in cell.split("\n")]
                if len(counts) > 1 and (counts[0], counts[-1]) == (cells.shape[1] - 2 - position, position):
                    raise InputError(f"row {row}: a quotation mark is left open, and takes in the rows below it")


@contextmanager
def _parsing(encoding: str) -> Iterator[None]:
    try:
        # pandas only warns when it drops the surplus cells of a first row.
        with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
            yield
    except pd.errors.ParserWarning:
        raise InputError("the first row below the header has more cells than the header") from None
    except pd.errors.ParserError as error:
        detail = re.sub(r"Expected \d+ fields in line (\d+), saw \d+", r"row \1 has more cells", str(error))
        detail = detail.replace("EOF inside string starting at", "a quotation mark is left open after")
        raise InputError(f"the rows do not fit the header: {detail.split('error: ')[-1].strip()}") from None
    except UnicodeError:
        raise InputError(
            f'is not {encoding} text; name its encoding (such as encoding = "cp1252" or "utf-16", or --encoding)'
        ) from None
    except (LookupError, zlib.error) as error:
        raise InputError(str(error)) from None


def _find_header(text: str, columns: Sequence[str], width: int) -> tuple[str, int, list[str]]:
    """The separator, and the header's position and names. The separator is the one that gives the most names."""
    wanted = set(map(column_key, columns))
    found, seen = [], []
    for separator in _SEPARATORS:
        try:
            lines = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
            rows = [[cell.strip() for cell in row] for row in islice(lines, _LINES_ABOVE_HEADER)]
        except csv.Error:
            continue
        rows_with_text = [position for position, row in enumerate(rows) if any(row)]
        for position, below in zip(rows_with_text, [*rows_with_text[1:], None], strict=False):
            row = rows[position]
            if wanted:
                is_header = wanted <= set(map(column_key, row))
                seen.append(row)
            else:
                is_header = below is not None and _count_numbers(rows[below]) >= width > _count_numbers(row)
            if is_header:
                found.append((separator, position, row))
                break
            if not wanted and _width(row) == _count_numbers(row) >= width:
                break
    if found:
        separator, position, row = max(found, key=lambda match: _width(match[2]))
        # A single column shows no separator, and its commas, if any, belong to its numbers.
        return (separator if len(row) > 1 or "," in text else ","), position, row
    if not text.strip():
        raise InputError("the file is empty")

    def likeness(row: list[str]) -> tuple[int, int, int]:
        keys = [column_key(cell[:80]) for cell in row[:200]]
        near = sum(bool(get_close_matches(name, keys, n=1, cutoff=0.75)) for name in sorted(wanted)[:10])
        return len(wanted & set(map(column_key, row))), near, _width(row)

    likeliest = max(seen, key=likeness, default=[""])
    for name in columns:
        if column_key(name) not in map(column_key, likeliest):
            raise InputError(f"no column is named {name!r}; {suggestion(name, [cell[:40] for cell in likeliest])}")
    raise InputError(f"found no header row with rows of {width} number{'s' * (width > 1)} below it")


def _width(row: list[str]) -> int:
    return sum(map(bool, row))


def _count_numbers(row: list[str]) -> int:
    return sum(map(is_number, row))
