"""Bid-log files, which name a table of past bids or simulate one."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.files.numerals import is_blank
from mechopt.files.priors import PriorReader
from mechopt.files.schema import ProblemSchema, Schema, TextSchema, parsed
from mechopt.formulations.arrays import Bools, Ints
from mechopt.formulations.errors import InputError, located
from mechopt.formulations.logs.problem import BidLog, check_terms
from mechopt.formulations.logs.simulation import simulate
from mechopt.formulations.words import as_choice

if TYPE_CHECKING:
    from mechopt.files.tables import Table

_UNNAMED = ("private", "anonymous", "unknown")


class _Terms(ProblemSchema):
    rule: str | None = None
    procurement: bool = False
    fallback: float | None = None
    baseline: float | None = None
    rivals: str | None = None


class _LogTable(_Terms, TextSchema):
    file: str
    auction: str | list[str] = "auction"
    bidder: str | None = None
    bid: str = "bid"
    appraisal: str | None = None
    appraiser: str | int | None = None
    reserve: str | float | None = None
    where: dict[str, Any] = {}
    keep_outliers: bool = False
    simulate: None = None  # Named so that a misspelling of it is recognised.


class _SimulatedTable(_Terms):
    simulate: dict[str, Any]


class _Simulation(Schema):
    values: Any
    auctions: int
    bidders: int | list[int]
    reserve: float | None = None
    seed: int = 0


def read(document: dict[str, Any], path: Path) -> BidLog:
    if {"file", "simulate"} <= set(document):
        raise InputError("name a file or simulate a log, not both")
    table = parsed(_SimulatedTable, document) if "simulate" in document else parsed(_LogTable, document)
    if table.rule is None:
        raise InputError(
            "the key 'rule' is missing; bids mean different things under second-price, first-price and ascending rules"
        )
    rule = as_choice(table.rule)
    terms: dict[str, Any] = {
        "rule": "ascending" if rule == "descending" and table.procurement else rule,
        "procurement": table.procurement,
        "fallback": table.fallback,
        "baseline": table.baseline,
        "rivals": table.rivals and as_choice(table.rivals),
    }
    check_terms(**terms)
    terms["name"] = table.name or path.stem
    if isinstance(table, _LogTable):
        return BidLog(**_columns(table, path.parent), **terms, keep_outliers=table.keep_outliers)
    with located("simulate"):
        settings = vars(parsed(_Simulation, table.simulate))
        return simulate(**settings | {"values": PriorReader(path.parent).field("values", settings["values"])}, **terms)


def _columns(table: _LogTable, folder: Path) -> dict[str, Any]:
    from mechopt.files.tables import read_table

    if table.appraisal is not None and table.appraiser is not None:
        raise InputError("give an appraisal column or an appraiser among the bidders, not both")
    keys = [table.auction] if isinstance(table.auction, str) else table.auction
    if not keys:
        raise InputError("auction must name a column, or a list of columns that together tell auctions apart")
    money = {"bids": table.bid, "appraisals": table.appraisal, "reserves": table.reserve}
    names = {role: name for role, name in money.items() if isinstance(name, str)}
    wanted = [*keys, *names.values(), *table.where, *filter(None, [table.bidder])]
    sheet = read_table(
        folder / table.file, wanted, optional=["bidder"], decimal=table.decimal, encoding=table.encoding, only=True
    )
    rows, sheet = len(sheet), sheet.where(table.where)
    bidder = table.bidder or sheet.find("bidder")
    columns: dict[str, Any] = {"reserves": table.reserve}
    columns |= dict(zip(names, sheet.numbers(list(names.values()), blanks=True).T, strict=True))
    columns["auctions"] = _auctions(sheet, keys, np.isnan(columns["bids"]))
    columns["bidders"] = bidder and _codes(sheet, bidder, _UNNAMED)
    if table.appraiser is not None:
        if bidder is None:
            raise InputError("an appraiser is found in the bidder column, so name that column too")
        estimates = sheet.matches(bidder, table.appraiser)
        columns["appraisals"] = np.where(estimates, columns["bids"], np.nan)
        columns["bids"] = np.where(estimates, np.nan, columns["bids"])
    return columns | {"set_aside": {"outside the filter": rows - len(sheet)}}


def _auctions(sheet: "Table", keys: list[str], bidless: Bools) -> Ints:
    auctions = np.zeros(len(sheet), dtype=np.int64)
    for key in keys:
        codes = _codes(sheet, key)
        # Merged cells leave a label on an auction's first row alone, and the rest would seem to be no one's rivals.
        if (unlabelled := (codes < 0) & ~bidless).any():
            raise sheet.error(int(unlabelled.argmax()), key, "names no auction")
        auctions = auctions * (int(codes.max()) + 2) + codes + 1
        if len(keys) > 1:
            auctions = np.unique(auctions, return_inverse=True)[1]
    return auctions


def _codes(sheet: "Table", name: str, unnamed: tuple[str, ...] = ()) -> Ints:
    """A number for each label, and -1 where there is none."""
    codes, distinct = sheet.labels(name)
    labels = distinct.tolist()
    if "E+" in (text := "\n".join(labels)) and (rounded := re.search(r"^\d[.,]\d+E\+\d\d$", text, re.MULTILINE)):
        row = int(np.array([rounded[0] in label for label in labels])[codes].argmax())
        raise sheet.error(row, name, "was rounded by a spreadsheet, which merges labels; save the column as text")
    missing = np.array([is_blank(label) or label.lower() in unnamed for label in labels])
    return np.where(missing[codes], -1, codes)
