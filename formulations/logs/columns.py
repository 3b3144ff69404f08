"""A log's columns, checked one by one."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mechopt.formulations.arrays import Bools, Floats, Ints, amounts
from mechopt.formulations.errors import InputError, require_count

MAX_ROWS = 10_000_000
MAX_BIDDERS = 1_000_000


class Columns(NamedTuple):
    """An entry for each row: NaN for a missing number, and -1 for a missing label. `reserves` may be one number."""

    auctions: Ints
    bids: Floats | None
    prices: Floats | None
    appraisals: Floats | None
    reserves: Floats | None
    bidder_counts: Floats | None
    bidders: Ints | None
    winners: Bools | None

    @classmethod
    def checked(cls, given: Mapping[str, ArrayLike | None]) -> "Columns":
        leading = "prices" if given["bids"] is None else "bids"
        if (offers := given[leading]) is None:
            raise InputError("a log needs bids, or the prices paid")
        rows = len(_numbers(leading, offers))

        def numbers(name: str) -> Floats | None:
            column = given[name]
            if column is not None and np.isscalar(column) and name in ("reserves", "bidder_counts"):
                return amounts(name, column) if name == "reserves" else np.full(rows, amounts(name, column))
            return None if column is None else _numbers(name, column, rows)

        if (counts := numbers("bidder_counts")) is not None and (
            odd := (counts % 1 > 0) | (counts > MAX_BIDDERS)
        ).any():
            raise InputError(f"a count of bidders must be a whole number up to {MAX_BIDDERS:,}, not {counts[odd][0]:g}")
        return cls(
            auctions=np.arange(rows) if given["auctions"] is None else _codes("auctions", given["auctions"], rows),
            bids=numbers("bids"),
            prices=numbers("prices"),
            appraisals=numbers("appraisals"),
            reserves=numbers("reserves"),
            bidder_counts=counts,
            bidders=None if given["bidders"] is None else _codes("bidders", given["bidders"], rows),
            winners=None if given["winners"] is None else _flags("winners", given["winners"], rows),
        )


def _numbers(name: str, numbers: ArrayLike, rows: int | None = None) -> Floats:
    try:
        array = np.asarray(numbers, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers") from None
    if array.ndim != 1 or not len(array) or len(array) != (rows or len(array)):
        raise InputError(f"{name} must be a flat list with one number for each row of the log")
    require_count("the number of rows", len(array), MAX_ROWS)
    amounts(name, array[~np.isnan(array)])
    return array


def _flags(name: str, flags: ArrayLike, rows: int) -> Bools:
    array = np.asarray(flags)
    if array.shape != (rows,) or array.dtype.kind not in "biuf" or not np.isin(array, (0, 1)).all():
        raise InputError(f"{name} must be a flat list with True or False for each row of the log")
    return array.astype(bool)


def _codes(name: str, labels: ArrayLike, rows: int) -> Ints:
    """A small number for each distinct label, and -1 for a missing one."""
    array = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
    if array.shape != (rows,):
        raise InputError(f"{name} must be a flat list with one label for each of the {rows:,} rows")
    if array.dtype.kind in "iu" and array.min() >= -1 and array.max() <= 2 * rows:
        return array.astype(np.int64, copy=False)

    import pandas as pd

    return np.asarray(pd.factorize(array)[0], dtype=np.int64)
