"""Array types, and the checks on numbers that come from users."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mechopt.formulations.errors import InputError

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

LARGEST_AMOUNT = 1e30


def amounts(name: str, numbers: ArrayLike) -> Floats:
    """`numbers` as an array of finite, non-negative floats."""
    try:
        array = np.asarray(numbers, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers, in rows of equal length") from None
    if array.size and not (array.min() >= 0 and array.max() <= LARGEST_AMOUNT):
        culprit = array[~((array >= 0) & (array <= LARGEST_AMOUNT))].flat[0]
        fault = "not be negative" if culprit < 0 else f"be finite and at most {LARGEST_AMOUNT:g}"
        raise InputError(f"{name} must {fault}, but one is {'NaN' if np.isnan(culprit) else f'{culprit:g}'}")
    return array


def frozen(array: Floats) -> Floats:
    """A read-only copy, so that a problem cannot change after it was checked."""
    copy = np.array(array)
    copy.flags.writeable = False
    return copy


def chunks(count: int, width: int, elements: int = 1 << 20) -> Iterator[slice]:
    """Slices of `count` rows, few enough at a time that `width` numbers per row stay in cache."""
    step = max(1, elements // max(1, width))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))


def row_positions(rows: Floats | Ints, table: Floats | Ints) -> Ints:
    """For each of `rows`, the index of the equal row of `table`, or -1."""
    _, codes = np.unique(np.concatenate([table, rows]), axis=0, return_inverse=True)
    position = np.full(len(codes), -1)
    position[codes[: len(table)]] = np.arange(len(table))
    return position[codes[len(table) :]]
