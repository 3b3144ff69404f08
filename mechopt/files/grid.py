"""The cells of a table, whatever file they came from."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mechopt.files import numerals
from mechopt.files.header import column_key
from mechopt.files.row_labels import Label, Labels, cell_labels, row_labels
from mechopt.formulations.arrays import Bools, Floats, Ints, chunks
from mechopt.formulations.errors import InputError, TooLargeError, require_count

MAX_ROWS = 15_000_000
MAX_COLUMNS = 20_000
MAX_CHARACTERS = 1 << 32
CELLS_AT_ONCE = 1 << 20
_LABELS_KEPT = 1000
_FOOTER_ROWS = 5


class Piece(NamedTuple):
    """Some rows of a column: row k holds `texts[codes[k]]`. `typed` marks the texts that the file stores as numbers."""

    codes: NDArray[Any]
    texts: list[str]
    typed: Bools | bool = False


@dataclass(frozen=True, eq=False)
class Column:
    """Row k holds `texts[codes[k]]`, so a text that repeats is stored and parsed once for many rows.

    `plain` holds each text's number if all are bare digits that read one way only, as most long columns are.
    """

    codes: NDArray[np.int32]
    texts: NDArray[Any]
    typed: Bools
    plain: Floats | None
    _numbers: dict[str, Floats] = field(default_factory=dict, init=False)

    def take(self, keep: Bools) -> "Column":
        codes = self.codes[keep]
        used = np.bincount(codes, minlength=len(self.texts)) > 0
        plain = None if self.plain is None else self.plain[used]
        return Column((used.cumsum(dtype=np.int32) - 1)[codes], self.texts[used], self.typed[used], plain)

    def batches(self) -> Iterator[list[str]]:
        return (self.texts[part].tolist() for part in chunks(len(self.texts), 1, 1 << 16))

    def spelt(self) -> Iterator[list[str]]:
        """Batches of the texts that may hold a currency or leave the decimal mark in doubt."""
        parts = chunks(len(self.texts), 1, 1 << 16) if self.plain is None else ()
        return (self.texts[part][~self.typed[part]].tolist() for part in parts)

    def numbers(self, mark: str) -> Floats:
        """Each text as a number or NaN, if `mark` is the decimal mark of those that are not typed."""
        if mark == "." and self.plain is not None:
            return self.plain
        if mark not in self._numbers:
            numbers = np.concatenate([numerals.read_as(batch, mark) for batch in self.batches()])
            self._numbers[mark] = numbers if mark == "." else np.where(self.typed, self.numbers("."), numbers)
        return self._numbers[mark]


class Grid(NamedTuple):
    """Each column's name and cells, and each row's number in the file and sort of label.

    `label_texts` holds, by row number, the labels that may mark a summary, even from columns that were not kept.
    """

    names: list[str]
    columns: list[Column]
    rows: Ints
    labels: Labels
    label_texts: dict[int, str]
    comma_separated: bool
    has_other_columns: bool

    def take(self, keep: Bools) -> "Grid":
        columns = [column.take(keep) for column in self.columns]
        return self._replace(columns=columns, rows=self.rows[keep], labels=self.labels[keep])


def build_grid(
    header: list[str],
    first_row: int,
    batches: Iterable[list[Piece]],
    only: Sequence[str] | None,
    comma_separated: bool = False,
) -> Grid:
    """Join batches of rows, keeping every column or `only` those named. Empty rows are left out."""
    require_count("the number of columns", len(header), MAX_COLUMNS)
    keys = set(map(column_key, header if only is None else only))
    kept: dict[int, list[Column]] = {position: [] for position, name in enumerate(header) if column_key(name) in keys}
    sorts: list[list[Labels]] = [[] for _ in header]
    label_texts: dict[int, str] = {}
    rows = 0
    for batch in batches:
        start = first_row + rows
        rows += len(batch[0].codes)
        require_few_rows(rows)
        for position, piece in enumerate(batch):
            plain = numerals.are_plain(piece.texts)
            texts = piece.texts if plain else _tidy(piece.texts)
            stored = np.array(texts, dtype=np.dtypes.StringDType())  # A quarter of the memory of Python's strings.
            sort = np.where(stored == "", Label.MISSING, Label.ORDINARY) if plain else cell_labels(texts)
            sorts[position].append(sort.astype(np.uint8)[piece.codes])
            worded = np.flatnonzero(sorts[position][-1] > Label.MISSING)[:_LABELS_KEPT]
            label_texts |= {start + row: texts[piece.codes[row]] for row in worded.tolist()}
            if position in kept:
                typed = np.full(len(texts), piece.typed)
                spelt = stored[~typed].tolist() if typed.any() else texts
                certain = plain and not numerals.may_have_decimal_comma(spelt, comma_separated)
                values = numerals.read_plain(texts) if certain else None
                kept[position].append(Column(piece.codes.astype(np.int32), stored, typed, values))
    by_column = np.array([np.concatenate(parts) for parts in sorts if parts])
    filled = by_column != Label.MISSING
    if not filled.any():
        raise InputError("there are no rows below the header")
    named = [position for position in kept if header[position] or filled[position].any()]
    names = [header[position] or f"column {position + 1}" for position in named]
    columns = [_joined(kept.pop(position)) for position in named]
    with_text = filled.any(0)
    labels = np.zeros(rows, dtype=np.uint8)
    labels[with_text] = row_labels(by_column.compress(with_text, axis=1)[filled.any(1)])
    footer = _footer(with_text)
    labels[footer] = labels[footer].clip(min=np.uint8(Label.MISSING))
    has_other_columns = filled.any(1).sum() > len(named)
    numbers = np.arange(first_row, first_row + rows)
    grid = Grid(names, columns, numbers, labels, label_texts, comma_separated, has_other_columns)
    return grid if with_text.all() else grid.take(with_text)


def _footer(with_text: Bools) -> Ints:
    """The last few rows, if the table's only gap sets them apart. That says as much as a missing label."""
    rows = np.flatnonzero(with_text)
    body, *others = np.split(rows, np.flatnonzero(np.diff(rows) > 1)[:2] + 1)
    return others[0] if len(others) == 1 and len(others[0]) <= min(_FOOTER_ROWS, len(body) // 2) else rows[:0]


def require_few_rows(rows: int) -> None:
    if rows > MAX_ROWS:
        raise TooLargeError(f"the table may have at most {MAX_ROWS:,} rows; split it, or take a sample")


def _tidy(texts: list[str]) -> list[str]:
    """A name is the same whatever space surrounds it, and however its spaces and accents are stored."""
    stripped = list(map(str.strip, texts))
    if "".join(stripped).isascii():
        return stripped
    return [unicodedata.normalize("NFC", text).replace("\u00a0", " ") for text in stripped]


def _joined(parts: list[Column]) -> Column:
    starts = np.cumsum([0, *(len(part.texts) for part in parts[:-1])], dtype=np.int32)
    codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=True)])
    texts = np.concatenate([part.texts for part in parts])
    typed = np.concatenate([part.typed for part in parts])
    plain = [part.plain for part in parts if part.plain is not None]
    return Column(codes, texts, typed, np.concatenate(plain) if len(plain) == len(parts) else None)
