"""Order-book files: the orders themselves, or a table of them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.files.schema import ProblemSchema, Schema, TextSchema, parsed
from mechopt.formulations.arrays import Bools, amounts
from mechopt.formulations.errors import InputError, located
from mechopt.formulations.markets.order_book import OrderBook

if TYPE_CHECKING:
    from mechopt.files.tables import Table

_BUY, _SELL = ("buy", "b", "bid", "buyer", "demand"), ("sell", "s", "offer", "ask", "seller", "supply")
_YES, _NO = ("yes", "y", "true", "1", "1.0", "x"), ("no", "n", "false", "0", "0.0", "")


class _ListsTable(ProblemSchema):
    bids: list[dict[str, Any]] = []
    offers: list[dict[str, Any]] = []


class _OrderTable(Schema):
    quantity: float
    price: float
    trader: str | None = None
    all_or_nothing: bool = False


class _FileTable(ProblemSchema, TextSchema):
    file: str
    side: str = "side"
    quantity: str = "quantity"
    price: str = "price"
    trader: str | None = None
    all_or_nothing: str | None = None
    buy: Any = None
    sell: Any = None
    where: dict[str, Any] = {}
    bids: None = None  # Named so that a misspelling of either is recognised.
    offers: None = None


def read(document: dict[str, Any], path: Path) -> OrderBook:
    if "bids" not in document and "offers" not in document:
        return _from_table(parsed(_FileTable, document), path)
    if "file" in document:
        raise InputError("give the orders either in a `file` or as `bids` and `offers`, not both")
    table, orders = parsed(_ListsTable, document), []
    for key, entries in (("bids", table.bids), ("offers", table.offers)):
        for position, entry in enumerate(entries):
            with located(f"{key}[{position}]"):
                orders.append(order := parsed(_OrderTable, entry))
                amounts("quantity", order.quantity)
    named = [order.trader for order in orders]
    return OrderBook(
        np.arange(len(orders)) < len(table.bids),
        [order.quantity for order in orders],
        [order.price for order in orders],
        all_or_nothing=[order.all_or_nothing for order in orders],
        traders=named if any(named) else None,
        name=table.name or path.stem,
    )


def _from_table(table: _FileTable, path: Path) -> OrderBook:
    from mechopt.files.tables import read_table

    named = filter(None, (table.trader, table.all_or_nothing))
    sheet = read_table(
        path.parent / table.file,
        [table.side, table.quantity, table.price, *named, *table.where],
        optional=["trader", "all_or_nothing"],
        decimal=table.decimal,
        encoding=table.encoding,
        only=True,
    )
    sheet = sheet.where(table.where)
    trader, whole = table.trader or sheet.find("trader"), table.all_or_nothing or sheet.find("all_or_nothing")
    # Both columns are read at once, so that either can settle the decimal mark for the other.
    quantities, prices = sheet.numbers([table.quantity, table.price], signed=True).T
    if (quantities < 0).any():
        raise sheet.error(int(quantities.argmin()), table.quantity, "is negative; the side says who sells")
    buy, sell = _words("buy", table.buy, _BUY), _words("sell", table.sell, _SELL)
    # A label that the user gives to one side leaves the other side's defaults.
    buy = buy if table.buy is not None else tuple(word for word in buy if word not in sell)
    sell = sell if table.sell is not None else tuple(word for word in sell if word not in buy)
    if both := set(buy) & set(sell):
        raise InputError(f"{both.pop()!r} is a label of both buy and sell")
    sides = f'is neither a buy ({", ".join(buy)}) nor a sell ({", ".join(sell)}); set buy = "..." and sell = "..."'
    return OrderBook(
        _either(sheet, table.side, buy, sell, sides),
        quantities,
        prices,
        all_or_nothing=_either(sheet, whole, _YES, _NO, "is neither yes nor no") if whole else False,
        traders=sheet.text(trader) if trader else None,
        name=table.name or path.stem,
    )


def _words(key: str, given: Any, default: tuple[str, ...]) -> tuple[str, ...]:
    labels = given if isinstance(given, list) else default if given is None else [given]
    if not all(isinstance(label, str | int) for label in labels):
        raise InputError(f"{key} must be a label or a list of labels, not {given!r:.60}")
    return tuple(str(label).strip().casefold() for label in labels)


def _either(sheet: "Table", column: str, true: tuple[str, ...], false: tuple[str, ...], fault: str) -> Bools:
    codes, labels = sheet.labels(column)
    words = [label.strip().casefold() for label in labels.tolist()]
    if (unknown := np.array([word not in true + false for word in words])).any():
        raise sheet.error(int(unknown[codes].argmax()), column, fault)
    return np.asarray(np.array([word in true for word in words])[codes])
