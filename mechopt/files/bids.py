"""Tables of bids: one row for each bidder in each auction, and one column for each item."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mechopt.files.tables import DecimalMark, Table, read_table
from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import InputError, located


@dataclass(frozen=True)
class BidSheet:
    """`bids` (auctions, bidders, items) and `budgets`, with the file's own labels in the same order."""

    bids: Floats
    budgets: Floats | None
    labels: pd.DataFrame
    item_names: list[str]


def read_bids(path: Path, bidders: int, items: int, decimal: DecimalMark | None, encoding: str) -> BidSheet:
    table = read_table(path, width=items, decimal=decimal, encoding=encoding)
    special = {table.find(name) for name in ("auction", "bidder", "budget")}
    names = _in_item_order([column for column in table.columns if column not in special])
    if len(names) != items:
        raise InputError(
            f"{path}: the mechanism sells {items} item{'s' * (items > 1)}, but besides auction, bidder and budget "
            f"the columns are {', '.join(map(repr, names)) or 'none'}"
        )
    has_budgets = table.find("budget") is not None
    numbers = table.numbers([*names, "budget"] if has_budgets else names)
    with located(path):
        rows, labels = _seating(table, bidders)
    return BidSheet(numbers[rows, :items], numbers[rows, -1] if has_budgets else None, labels, names)


def _in_item_order(names: list[str]) -> list[str]:
    """Columns numbered alike (item_2, item_1) go by their numbers, and any others by their order."""
    parts = [re.fullmatch(r"(\D*)(\d+)", name) for name in names]
    numbered = {int(part[2]): part[0] for part in parts if part and parts[0] and part[1] == parts[0][1]}
    return [numbered[number] for number in sorted(numbered)] if len(numbered) == len(names) else names


def _seating(table: Table, bidders: int) -> tuple[Ints, pd.DataFrame]:
    """The row of each (auction, bidder), and its labels."""
    count = len(table.cells)
    for name in filter(table.find, ("auction", "bidder")):
        if (empty := table.text(name) == "").any():
            raise InputError(f"row {empty.idxmax()}, column {name!r}: the cell is empty")
    auction = table.text("auction") if table.find("auction") else pd.Series(np.arange(count) // bidders + 1)
    numbers, names = pd.factorize(auction)
    sizes = np.bincount(numbers)
    if (sizes != bidders).any():
        wrong = int((sizes != bidders).argmax())
        raise InputError(f"auction {names[wrong]} has {sizes[wrong]} rows, but the mechanism has {bidders} bidders")
    rows = np.argsort(numbers, kind="stable").reshape(-1, bidders)
    bidder = np.empty(count, dtype=object)
    bidder[rows] = np.arange(bidders)
    if table.find("bidder"):
        bidder = table.text("bidder").to_numpy()
        seats, seen = pd.factorize(bidder)
        if (repeated := pd.DataFrame({"auction": numbers, "seat": seats}).duplicated()).any():
            raise InputError(f"row {table.cells.index[int(repeated.argmax())]}: this bidder is in the auction twice")
        if len(seen) == bidders:  # The same bidders throughout keep their seats, in whatever order rows come.
            if all(name.isdecimal() for name in seen):
                seats = np.argsort(np.argsort([int(name) for name in seen]))[seats]
            rows = np.lexsort([seats, numbers]).reshape(-1, bidders)
    return rows, pd.DataFrame({"auction": auction.to_numpy()[rows.ravel()], "bidder": bidder[rows.ravel()]})
