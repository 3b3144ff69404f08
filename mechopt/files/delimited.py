"""Cutting a delimited file into cells: where its header is, what separates its columns, and whether its rows fit."""

import csv
import gzip
import io
import re
import unicodedata
import zlib
from array import array
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain, compress, count, islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mechopt.files.column import Column, cut_plain
from mechopt.files.numerals import is_number
from mechopt.formulations.arrays import Ints
from mechopt.formulations.errors import InputError, TooLargeError, require_count, suggestion
from mechopt.formulations.words import counted

MAX_CHARACTERS = 1 << 32
MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_LINE = 1_000_000

_SEPARATORS = ("\t", ";", "|", ",")
_LINES_ABOVE_HEADER = 50
_ROWS_AT_ONCE = 256  # Few enough to be freed before the garbage collector looks at them, which would treble the time.
_SUMMARY = r"((grand |sub-?)?totals?|sum|mean|average):?"
_OPEN_QUOTE = "a quotation mark is left open, and takes in the rows below it"

Rows = list[list[str]]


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
    """Read a few rows at a time, keeping every column or `only` those named."""
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise InputError("is a workbook; save the sheet as CSV")
    blocks = _blocks(path, encoding)
    head = next(blocks, "").removeprefix("\ufeff")
    separator, header_row, header = _find_header(head, wanted, width)
    require_count("the number of columns", len(header), MAX_COLUMNS)
    keys = set(map(column_key, header if only is None else only))
    pieces: dict[int, list[str]] = {k: [] for k, name in enumerate(header) if column_key(name) in keys}
    numbers, last = array("i"), deque[list[str]](maxlen=5)
    lines, first = io.StringIO(head), header_row + 2
    deque(islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), header_row + 1), maxlen=0)
    block = lines.read()
    while block and (plain := cut_plain(block, separator, len(header), pieces)) is not None:
        for column, piece in zip(pieces.values(), plain, strict=True):
            column.append(piece)
        numbers.frombytes(np.arange(first, first := first + block.count("\n"), dtype=np.intc).tobytes())
        last.extend(line.split(separator) for line in block.rsplit("\n", 6)[-6:-1])
        require_count("the number of rows", len(numbers), MAX_ROWS)
        block = next(blocks, "")
    for start, rows in _batches(chain([block], blocks), separator, first, len(header)):
        texts = list(map(str.strip, map("".join, rows)))
        numbers.extend(compress(count(start), texts))
        if rows := list(compress(rows, texts)):
            cells = list(zip_longest(*rows, header, fillvalue=""))  # The header pads short rows.
            for position, column in pieces.items():
                column.extend(Column.of(list(map(str.strip, cells[position][:-1]))).pieces)
            last.extend(rows[-5:])
    if not last:
        raise InputError("there are no rows below the header")
    for number, row in zip(numbers[-5:], last, strict=True):
        if summary := [label for label in row if re.fullmatch(_SUMMARY, label.strip(), re.IGNORECASE)]:
            raise InputError(f"row {number} is labelled {summary[0]!r}, so it is a summary and not data; delete it")
    named = [k for k, column in pieces.items() if header[k] or any(map(str.strip, column))]
    names = [header[k] or f"column {k + 1}" for k in named]
    return Grid(names, [Column(tuple(pieces[k])) for k in named], np.asarray(numbers), separator)


def _blocks(path: Path, encoding: str) -> Iterator[str]:
    """The text in runs of whole lines. Its size is counted as it comes, since gzip hides it."""
    characters = 0
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding=encoding) as file:
            while text := file.read(MAX_LINE) + (rest := file.readline(MAX_LINE)):
                characters += len(text)
                if characters > MAX_CHARACTERS or len(rest) == MAX_LINE:
                    raise TooLargeError(f"a table may have {MAX_CHARACTERS:,} characters, and a line {MAX_LINE:,}")
                if "\0" in text:
                    raise InputError('holds zero bytes; it is damaged, or needs its encoding (encoding = "utf-16")')
                yield unicodedata.normalize("NFC", text)  # A name is the same however its accents are stored.
    except UnicodeError:
        raise InputError(
            f'is not {encoding} text; name its encoding (such as encoding = "cp1252" or "utf-16", or --encoding)'
        ) from None
    except LookupError:
        raise InputError(f'unknown encoding {encoding!r}; try "utf-8", "cp1252" or "utf-16"') from None
    except (zlib.error, gzip.BadGzipFile, EOFError):
        raise InputError("is not a whole gzip file; it is damaged, cut short or not compressed") from None


def _batches(blocks: Iterable[str], separator: str, first: int, width: int) -> Iterator[tuple[int, Rows]]:
    """Runs of rows that fit a header of `width` cells, each with the number of its first row."""
    # The empty line at the end comes back as an empty row, unless an open quotation takes it in.
    lines = chain(chain.from_iterable(map(io.StringIO, blocks)), ["\n"])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line = 0
    final: list[str] = []
    try:
        while rows := list(islice(reader, _ROWS_AT_ONCE)):
            if reader.line_num - line > len(rows) or max(map(len, rows)) > width:
                rows = [_fitted(row, number, separator, width) for number, row in enumerate(rows, first)]
            yield first, rows
            first, line, final = first + len(rows), reader.line_num, rows[-1]
            if first > MAX_ROWS + 2:
                raise TooLargeError(f"a table may have at most {MAX_ROWS:,} rows")
    except csv.Error:
        raise InputError(f"a cell in or below row {first} is far too long, or {_OPEN_QUOTE}") from None
    if final:
        raise InputError(f"row {first - 1}: {_OPEN_QUOTE}")


def _fitted(row: list[str], number: int, separator: str, width: int) -> list[str]:
    """No cell lies beyond the header, and no stray pair of quotes has swallowed the rows between them."""
    if "".join(row[width:]).strip():
        raise InputError(f"row {number}: more cells than the header has; quote any number that contains {separator!r}")
    for position, cell in enumerate(row):
        if "\n" in cell:
            start, *_, end = cell.split("\n")
            if (start.count(separator), end.count(separator)) == (width - 1 - position, position):
                raise InputError(f"row {number}: {_OPEN_QUOTE}")
    return row[:width]


def _find_header(text: str, columns: Sequence[str], width: int) -> tuple[str, int, list[str]]:
    """The separator, and the header's position and names. The separator is the one that gives the most names."""
    wanted = set(map(column_key, columns))
    found, seen, lines = [], [], io.StringIO(text)
    for separator in _SEPARATORS:
        lines.seek(0)
        rows: Rows = []
        with suppress(csv.Error):  # With the wrong separator, a long line is one overlong cell.
            for row in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), _LINES_ABOVE_HEADER):
                rows.append(list(map(str.strip, row)))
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
    raise InputError(f"found no header row with rows of {counted(width, 'number')} below it")


def _width(row: list[str]) -> int:
    return sum(map(bool, row))


def _count_numbers(row: list[str]) -> int:
    return sum(map(is_number, row))
