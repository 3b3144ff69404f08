"""The one writer of tables."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mechopt.files.disk import PathLike, replacing
from mechopt.formulations.arrays import chunks

if TYPE_CHECKING:
    import pandas as pd

_CELLS_WRITTEN_AT_ONCE = 1 << 18
_SIGNS = "-=+@\uff1d\uff0b\uff0d\uff20"
_RISKY = re.compile(f"[{_SIGNS}\r]")
# A spreadsheet that expects another separator starts a new cell at a semicolon, tab or line break too.
_FORMULA = re.compile(rf'(^|[;\t\n])(?=[\s"]*[{_SIGNS}])')


def csv_text(columns: Sequence[tuple[Any, NDArray[Any]]]) -> str:
    """Named arrays as CSV, a row for each entry. Text that a spreadsheet would run gets an apostrophe before it."""
    parts = chunks(columns[0][1].size if columns else 0, len(columns), _CELLS_WRITTEN_AT_ONCE)
    lines = (_lines([array.flat[part] for _, array in columns]) for part in parts)
    return _header_line(name for name, _ in columns) + "".join(lines)


def write_csv(table: "pd.DataFrame", path: PathLike) -> None:
    """Write a frame as `csv_text` would, a few rows at a time. A missing value is an empty cell."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(_header_line(table.columns))
        for part in chunks(len(table), len(table.columns), _CELLS_WRITTEN_AT_ONCE):
            file.write(_lines([_with_gaps(column) for _, column in table.iloc[part].items()]))


def _with_gaps(column: "pd.Series[Any]") -> NDArray[Any]:
    if column.dtype.kind in "iuf" and not column.hasnans:
        return column.to_numpy()
    return column.astype(object).where(column.notna(), None).to_numpy()


def _header_line(names: Iterable[Any]) -> str:
    return _lines([np.array([str(name)], dtype=object) for name in names])


def _lines(columns: list[NDArray[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*map(_fields, columns), strict=True))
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
