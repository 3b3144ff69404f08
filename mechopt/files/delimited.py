"""Delimited text. pandas cuts it into cells, and interprets only columns that begin with plain decimals."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO, cast

import numpy as np

from mechopt.files import grid, numerals
from mechopt.files.grid import Grid, Piece, build_grid, require_few_rows
from mechopt.files.header import ROWS_SEARCHED, HeaderSearch, Rows, column_key, count_filled, header_names
from mechopt.formulations.errors import InputError, TooLargeError

MAX_LINE = 1_000_000

_CHARACTERS_AT_ONCE = 1 << 16  # Fewer bytes than pandas asks for, or it would hoard the surplus.
_SEPARATORS = ("\t", ";", "|", ",")
_OPEN_QUOTE = "a quotation mark is left open, and takes in the rows below it"
_SURPLUS = "more cells than the header has; quote any number that contains {!r}"


def read_delimited(path: Path, search: HeaderSearch, encoding: str, labels: Sequence[str] | None) -> Grid:
    """The separator is the one that gives the header the most names."""
    try:
        opened: Callable[[], Any] = partial(
            gzip.open if path.suffix.lower() == ".gz" else open, path, "rt", encoding=encoding
        )
        if path.is_file():  # A pipe can be read only once.
            with opened() as file:
                _require_few_lines(_CheckedText(file))
        with opened() as file:
            text = _CheckedText(file)
            head = text.lines(MAX_LINE).removeprefix("\ufeff")
            tops = {separator: _top_rows(io.StringIO(head), separator, ROWS_SEARCHED) for separator in _SEPARATORS}
            found = search.find(tops)
            separator = max(found, key=lambda separator: count_filled(tops[separator][found[separator]]))
            position = found[separator]
            header = tops[separator][position]
            _top_rows(below := io.StringIO(head), separator, position + 1)
            room = max(map(len, tops[separator][position:])) + 1
            text.unread = separator * (room - 1) + "\n" + below.read()
            decimals = [] if labels is None else _decimal_columns(tops[separator][position:], labels)
            batches = _batches(text, separator, len(header), room, position + 1, decimals)
            return build_grid(header, position + 2, batches, search.only, comma_separated=separator == ",")
    except UnicodeError:
        raise InputError(
            f'is not {encoding} text; name its encoding (such as encoding = "cp1252" or "utf-16", or --encoding)'
        ) from None
    except LookupError:
        raise InputError(f'unknown encoding {encoding!r}; try "utf-8", "cp1252" or "utf-16"') from None
    except (zlib.error, gzip.BadGzipFile, EOFError):
        raise InputError("is not a whole gzip file; it is damaged, cut short or not compressed") from None


class _CheckedText(io.TextIOBase):
    """Text in runs of whole lines. Its size is counted as it comes, since gzip hides it."""

    def __init__(self, file: TextIO) -> None:
        self.file = file
        self.unread = ""
        self.characters = 0

    def read(self, size: int | None = -1, /) -> str:
        text = self.unread or self.lines(_CHARACTERS_AT_ONCE)
        self.unread = ""
        return text

    def lines(self, characters: int) -> str:
        text = self.file.read(characters) + (rest := self.file.readline(MAX_LINE))
        self.characters += len(text)
        if self.characters > grid.MAX_CHARACTERS or len(rest) == MAX_LINE:
            raise TooLargeError(f"a table may have {grid.MAX_CHARACTERS:,} characters, and a line {MAX_LINE:,}")
        if "\0" in text:  # pandas would end the cell there.
            raise InputError('holds zero bytes; it is damaged, or needs its encoding (encoding = "utf-16")')
        return text


def _require_few_lines(text: _CheckedText) -> None:
    """Counting lines takes a fiftieth of the time of reading them."""
    lines = 0
    while block := text.read():
        lines += block.count("\n")
        require_few_rows(lines - ROWS_SEARCHED)


def _top_rows(lines: io.StringIO, separator: str, count: int) -> Rows:
    rows = []
    with suppress(csv.Error):  # With the wrong separator, a long line is one overlong cell.
        for row in islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), count):
            rows.append(header_names(row))
    return rows


def _decimal_columns(rows: Rows, labels: Sequence[str]) -> list[int]:
    """The columns of a long table, other than `labels`, whose first cells show that a point is their decimal mark."""
    keys = set(map(column_key, labels))
    columns = enumerate(zip(*rows, strict=False) if len(rows) >= ROWS_SEARCHED // 2 else ())
    return [at for at, (name, *cells) in columns if column_key(name) not in keys and numerals.are_decimals(cells)]


def _batches(
    text: _CheckedText, separator: str, width: int, room: int, first_row: int, decimals: list[int]
) -> Iterator[list[Piece]]:
    """The text starts with an empty row of `room` cells in the header's place, so that surplus cells can be seen."""
    import pandas as pd

    try:
        for frame in pd.read_csv(
            text,
            sep=separator,
            names=range(room),
            dtype=dict.fromkeys(set(range(room)).difference(decimals), object),
            na_values=cast(Any, dict.fromkeys(decimals, ("",))),  # The stubs know only names of columns.
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
            chunksize=max(grid.CELLS_AT_ONCE // room, 256),
        ):
            rows = frame.loc[1:]
            pieces = []
            for position, (_, cells) in enumerate(rows.items()):
                if cells.dtype.kind in "iuf":
                    pieces.append(Piece(np.arange(len(cells)), cells.to_numpy(float)))
                    continue
                if position in decimals:
                    cells = cells.astype(object).where(cells.notna(), "").map(str)
                codes, distinct = pd.factorize(cells.to_numpy())
                texts = distinct.tolist()
                pieces.append(Piece(codes, texts))
                if fault := _misfit(texts, separator, position, width):
                    raise InputError(f"row {first_row + rows.index[(codes == fault[0]).argmax()]}: {fault[1]}")
            yield pieces[:width]
    except pd.errors.ParserError as error:
        if line := re.search(r"fields in line (\d+)", str(error)):
            raise InputError(f"row {first_row + int(line[1]) - 1}: {_SURPLUS.format(separator)}") from None
        if row := re.search(r"starting at row (\d+)", str(error)):
            raise InputError(f"row {first_row + int(row[1])}: {_OPEN_QUOTE}") from None
        raise InputError(f"cannot be cut into cells: {error}") from None


def _misfit(texts: list[str], separator: str, position: int, width: int) -> tuple[int, str] | None:
    """The first text that lies beyond the header, or in which a stray pair of quotes has swallowed rows."""
    if position >= width:
        return next(((code, _SURPLUS.format(separator)) for code, text in enumerate(texts) if text.strip()), None)
    for code, text in enumerate(texts if "\n" in "".join(texts) else ()):
        start, *rest = text.split("\n")
        if rest and (start.count(separator), rest[-1].count(separator)) == (width - 1 - position, position):
            return code, _OPEN_QUOTE
    return None
