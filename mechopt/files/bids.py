"""Tables of bids: one row for each bidder in each auction, and one column for each item."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mechopt.files.tables import DecimalMark, Table, column_key, read_table
from mechopt.formulations.arrays import Bools, Floats, Ints
from mechopt.formulations.errors import InputError, located, suggestion

_TASK_COLUMNS = ("frequency_ghz", "task_mb")
_LABELS = (("round", "auction"), ("requester", "bidder"))
_STATION = re.compile(r"(.* )?(base ?station|station|bs)")


@dataclass(frozen=True)
class Reports:
    """`bids` (..., items) and any `budgets`. `tasks` holds what an offloading mechanism takes besides, by keyword."""

    bids: Floats
    budgets: Floats | None
    tasks: dict[str, Any]
    item_names: list[str]


@dataclass(frozen=True)
class BidSheet(Reports):
    """Reports by (auction, bidder), with the file's own labels in the same order."""

    labels: pd.DataFrame


def read_bids(
    path: Path, bidders: int, items: int, decimal: DecimalMark | None, encoding: str, *, tasks: bool = False
) -> BidSheet:
    table = read_table(path, _TASK_COLUMNS * tasks, width=items, decimal=decimal, encoding=encoding)
    reports = reports_in(table, items, tasks=tasks)
    with located(path):
        rows, labels = _seating(table, bidders, *_labels(table, tasks))
    budgets = None if reports.budgets is None else reports.budgets[rows]
    seated = {name: column[rows] for name, column in reports.tasks.items()}
    return BidSheet(reports.bids[rows], budgets, seated, reports.item_names, labels)


def reports_in(table: Table, items: int, *, tasks: bool, names: list[str] | None = None) -> Reports:
    """One report for each row. Unless they are named, the items are the columns that have no other meaning."""
    extras = [name for name in ("budget", *_TASK_COLUMNS * tasks) if table.find(name)]
    masks = [column for column in table.columns if tasks and column_key(column).startswith("reachable ")]
    if names is None:
        special = {*map(table.find, (*_labels(table, tasks), *extras)), *masks}
        names = [column for column in table.columns if column not in special]
        station = [name for name in names if tasks and _STATION.fullmatch(column_key(name))]
        names = _in_item_order([name for name in names if name not in station[-1:]]) + station[-1:]
    if len(names) != items:
        wanted = f"{items} {'executor' if tasks else 'item'}{'s' * (items > 1)}"
        raise InputError(
            f"{table.path}: there must be a column of bids for each of {wanted}, but besides auction, bidder, "
            f"{', '.join(['budget', *_TASK_COLUMNS * tasks])} the columns are {', '.join(map(repr, names)) or 'none'}"
        )
    numbers = table.numbers([*names, *extras])
    known: dict[str, Any] = dict(zip(extras, numbers[:, items:].T, strict=True))
    if masks:
        known["reachable"] = _reach(table, masks, names)
    return Reports(numbers[:, :items], known.pop("budget", None), known, names)


def _reach(table: Table, masks: list[str], names: list[str]) -> Bools:
    """A column "reachable NAME" says whether the executor of the column NAME is in reach."""
    keys = [f"reachable {column_key(name)}" for name in names]
    reach = np.ones((len(table.cells), len(names)), dtype=bool)
    for mask in masks:
        if column_key(mask) not in keys:
            raise InputError(f"{table.path}: the column {mask!r} names no executor; {suggestion(mask, keys)}")
        words = table.text(mask).str.casefold().str.replace(r"[.,]0*$", "", regex=True)
        if (unknown := ~words.isin(["1", "true", "yes", "0", "false", "no"])).any():
            raise InputError(f"{table.path}: row {unknown.idxmax()}, column {mask!r}: write 1 or 0, or true or false")
        reach[:, keys.index(column_key(mask))] = words.isin(["1", "true", "yes"])
    return reach


def _in_item_order(names: list[str]) -> list[str]:
    """Columns numbered alike (item_2, item_1) go by their numbers, and any others by their order."""
    parts = [re.fullmatch(r"(\D*)(\d+)", name) for name in names]
    numbered = {int(part[2]): part[0] for part in parts if part and parts[0] and part[1] == parts[0][1]}
    return [numbered[number] for number in sorted(numbered)] if len(numbered) == len(names) else names


def _labels(table: Table, tasks: bool) -> tuple[str, str]:
    """What the file calls an auction and a bidder."""
    auction, bidder = (own if tasks and table.find(own) else usual for own, usual in _LABELS)
    return auction, bidder


def _seating(table: Table, bidders: int, auction_column: str, bidder_column: str) -> tuple[Ints, pd.DataFrame]:
    """The row of each (auction, bidder), and its labels."""
    count = len(table.cells)
    for name in filter(table.find, (auction_column, bidder_column)):
        if (empty := table.text(name) == "").any():
            raise InputError(f"row {empty.idxmax()}, column {name!r}: the cell is empty")
    auction = table.text(auction_column) if table.find(auction_column) else pd.Series(np.arange(count) // bidders + 1)
    numbers, names = pd.factorize(auction)
    sizes = np.bincount(numbers)
    if (sizes != bidders).any():
        wrong = int((sizes != bidders).argmax())
        raise InputError(f"auction {names[wrong]} has {sizes[wrong]} rows, but the mechanism has {bidders} bidders")
    rows = np.argsort(numbers, kind="stable").reshape(-1, bidders)
    bidder = np.empty(count, dtype=object)
    bidder[rows] = np.arange(bidders)
    if table.find(bidder_column):
        bidder = table.text(bidder_column).to_numpy()
        seats, seen = pd.factorize(bidder)
        if (repeated := pd.DataFrame({"auction": numbers, "seat": seats}).duplicated()).any():
            raise InputError(f"row {table.cells.index[int(repeated.argmax())]}: this bidder is in the auction twice")
        if len(seen) == bidders:  # The same bidders throughout keep their seats, in whatever order rows come.
            if all(name.isdecimal() for name in seen):
                seats = np.argsort(np.argsort([int(name) for name in seen]))[seats]
            rows = np.lexsort([seats, numbers]).reshape(-1, bidders)
    return rows, pd.DataFrame({"auction": auction.to_numpy()[rows.ravel()], "bidder": bidder[rows.ravel()]})
