"""Numbers as people spell them: with either decimal mark, thousands marks, a currency, or brackets for a minus.

A run of cells is joined into one text, a cell to a line, so that no step loops over cells in Python.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mechopt.formulations.arrays import Bools, Floats, chunks

Cells = NDArray[Any]

MARKS = (".", ",")
_BLANKS = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")

_SPACES = " \u00a0\u2009\u202f"
_GROUPING = f"{_SPACES}'\u2019"
_CODES = "USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|NZD|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HUF|ZAR|KRW|SGD|HKD"
_CURRENCY = rf"(?:[A-Z]{{0,2}}[$€£¥₹₩₽₺₪₫฿]|{_CODES}|kr|zł|Kč)"
_PLAIN = re.compile(r"[0-9.,\n-]*")


@cache
def _misspelt(mark: str) -> re.Pattern[str]:
    """Matches each line that is not a number with this decimal mark."""
    group, space, sign = f"[{_other(mark)}{_GROUPING}]", f"[{_SPACES}]*", "[-+\u2212]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"  # The last is India's.
    number = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
    money = rf"(?:{number}(?:{space}{_CURRENCY})?|{_CURRENCY}{space}{number})"
    spellings = rf"\d+(?:[{mark}]\d*)?|{sign}?{money}|{_CURRENCY}{space}{sign}{number}|\({money}\)"
    return re.compile(rf"^(?!(?:{spellings})$).*", re.MULTILINE | re.ASCII)


def _other(mark: str) -> str:
    return "," if mark == "." else "."


def joined(cells: Cells) -> Iterator[str]:
    for part in chunks(len(cells), 4):
        lines = cells[part].tolist()
        text = "\n".join(lines)
        yield text if text.count("\n") < len(lines) else "\n".join(line.replace("\n", "?") for line in lines)


def is_number(cell: str) -> bool:
    return any(not _misspelt(mark).search(cell) for mark in MARKS)


def blank(cells: Cells, more: tuple[str, ...] = ()) -> Bools:
    """Which cells are empty, or hold one of the usual words for that or one of `more`."""
    found, words = np.zeros(len(cells), dtype=bool), {*_BLANKS, *more}
    suspects = np.flatnonzero(~np.strings.isdigit(cells) & (np.strings.str_len(cells) <= max(map(len, words))))
    found[suspects] = [cell.lower() in words for cell in cells[suspects].tolist()]
    return found


def all_fit(cells: Cells, mark: str) -> bool:
    return not any(map(_misspelt(mark).search, joined(cells)))


def currencies(cells: Cells) -> set[str]:
    """The signs and codes in cells that are all numbers."""
    texts = (text for text in joined(cells) if not _PLAIN.fullmatch(text))
    return {sign for text in texts for sign in set(re.findall(_CURRENCY, text))}


def read_as(cells: Cells, mark: str) -> Floats:
    """The numbers if `mark` is the decimal mark, and NaN where that is no valid spelling."""
    parts = [np.empty(0)]
    for spelt in joined(cells):
        text = _misspelt(mark).sub("nan", spelt)
        if not _PLAIN.fullmatch(text):
            text = re.sub(rf"{_CURRENCY}|[{_GROUPING})]", "", text).replace("(", "-").replace("\u2212", "-")
        parts.append(np.array(text.replace(_other(mark), "").replace(",", ".").split("\n"), dtype=float))
    return np.concatenate(parts)
