"""The one writer of tables."""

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
_QUOTED = re.compile('[,"\r\n]')
_RISKY = re.compile(f'[{_SIGNS},"\r\n]')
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
    lines = list(map(",".join, zip(*map(_fields, columns), strict=True)))  # Thrice as fast as the csv module.
    if len(columns) == 1:
        lines = [line or '""' for line in lines]
    return "\n".join([*lines, ""])


def _fields(cells: NDArray[Any]) -> Any:
    if cells.dtype.kind not in "iuf":
        values = cells.tolist()
        all_text = set(map(type, values)) == {str}
        texts = values if all_text else ["" if value is None else str(value) for value in values]
        return map(_escaped, values, texts) if _RISKY.search("".join(texts)) else texts
    distinct, position = np.unique(cells + 0, return_inverse=True)  # Spelling is slow, and -0.0 is ugly.
    return np.array(list(map(str, distinct.tolist())), dtype=object)[position].tolist()


def _escaped(value: Any, text: str) -> str:
    if not _RISKY.search(text):
        return text
    if isinstance(value, str):
        text = _FORMULA.sub(r"\1'", re.sub(r"\r\n?", "\n", text))
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text
