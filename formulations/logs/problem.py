"""A log of past bids, with the rule under which they were made."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import ClassVar, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from mechopt.formulations.arrays import Floats, Ints, amounts
from mechopt.formulations.errors import InputError, require_choice, require_count
from mechopt.formulations.logs.lots import Lots, Screen
from mechopt.formulations.problem import Problem

Rule = Literal["second-price", "first-price", "ascending"]
Rivals = Literal["known", "unknown"]

MAX_ROWS = 50_000_000
MIN_AUCTIONS = 30


@dataclass(frozen=True, init=False, eq=False, repr=False)
class BidLog(Problem):
    """One row for each bid in past auctions of one lot each. A missing number is NaN, and a missing bidder None or -1.

    `rule` says what the bids mean. In `procurement` the lowest bid wins, and a reserve is a ceiling. `appraisals` make
    lots comparable, and `reserves` are those that were in force; each is money, on any of its auction's rows.

    `fallback` is what an unsold lot is worth to the seller, or what the buyer pays elsewhere for a contract not
    awarded. `baseline` is a reserve to measure gains against, in place of the auctions as they were run. With
    appraisals these two, and a `reserves` that is one number, are multiples of the appraisal.

    `rivals` says whether first-price bidders knew how many they faced; by default the bids decide.
    `set_aside` counts the rows not used, by reason, on top of any that the caller names there.
    """

    kind: ClassVar[str] = "bid-log"

    name: str
    rule: Rule
    procurement: bool
    fallback: float
    baseline: float | None
    rivals: Rivals | None
    appraised: bool
    lots: Lots
    set_aside: Mapping[str, int]

    def __init__(
        self,
        auctions: ArrayLike,
        bids: ArrayLike,
        *,
        rule: Rule,
        bidders: ArrayLike | None = None,
        appraisals: ArrayLike | None = None,
        reserves: ArrayLike | None = None,
        procurement: bool = False,
        fallback: float | None = None,
        baseline: float | None = None,
        rivals: Rivals | None = None,
        keep_outliers: bool = False,
        set_aside: Mapping[str, int] | None = None,
        name: str = "bid log",
    ) -> None:
        check_terms(rule, procurement, fallback, baseline, rivals)
        if rule == "ascending" and bidders is None:
            raise InputError("an ascending log needs a bidder column, to tell a raised bid from a rival's")
        sign, money = -1 if procurement else 1, _money("bids", bids)
        rows = len(money)
        require_count("the number of rows", rows, MAX_ROWS)
        codes = _codes("auctions", auctions, rows)
        if codes.min() < 0:
            raise InputError(f"auctions[{codes.argmin()}] is missing")

        screen = Screen(codes, sign * money)
        scale: Floats = np.ones(screen.count)
        floor: Floats = np.full(screen.count, np.nan)
        if appraisals is not None:
            given = _money("appraisals", appraisals, rows)
            screen.drop(np.isnan(money) & ~np.isnan(given), "with an appraisal and no bid")
            scale = screen.shared(given, "appraisal")
            screen.drop_auctions(~(scale > 0), "in an auction without an appraisal")
            scale = np.where(scale > 0, scale, 1.0)
            if (money > 1e100 * scale[screen.auctions]).any():
                raise InputError("a bid is over 1e100 times its appraisal; check the appraisals")
        screen.drop(np.isnan(money), "without a bid")
        if reserves is not None and np.ndim(reserves) == 0:
            floor = scale * amounts("reserves", reserves)
        elif reserves is not None:
            floor = screen.shared(_money("reserves", reserves, rows), "reserve")
        floor = np.where(floor > 0, sign * floor, -np.inf if procurement else 0.0)
        screen.drop(screen.bids < (floor - 1e-12 * np.abs(floor))[codes], "short of the existing reserve")
        np.maximum(screen.bids, floor[codes], out=screen.bids)
        if bidders is not None:
            named = _codes("bidders", bidders, rows)
            # In an open auction one bidder makes many bids, so unnamed rows count as one bidder, not so many rivals.
            screen.drop_repeats(named + 1 if rule == "ascending" else named)
        if not keep_outliers:
            screen.drop_absurd(scale)
        if rule != "ascending":
            unpriced = (screen.sizes() == 1) & np.isinf(floor)
            screen.drop_auctions(unpriced, "alone in an auction with no reserve to cap the price")
        counts = Counter(set_aside) + screen.set_aside
        usable = np.count_nonzero(screen.sizes() > 1)
        if usable < MIN_AUCTIONS:
            lost = "".join(f"; {count:,} rows are {reason}" for reason, count in counts.items())
            raise InputError(f"the log has {usable} auctions with two bids or more, and needs {MIN_AUCTIONS}{lost}")
        lots = screen.lots(scale, floor)
        loosest = lots.floor.min()
        if baseline is not None and sign * baseline < loosest - 1e-9 * abs(loosest):
            raise InputError("the baseline is looser than every existing reserve, so its bids are not in the log")
        vars(self).update(
            name=name,
            rule=rule,
            procurement=procurement,
            fallback=float(fallback or 0),
            baseline=baseline,
            rivals=rivals,
            appraised=appraisals is not None,
            lots=lots,
            set_aside=MappingProxyType(dict(counts)),
        )

    @property
    def sign(self) -> int:
        """What turns an amount into the orientation of `lots`, and back."""
        return -1 if self.procurement else 1

    @property
    def has_reserves(self) -> bool:
        return bool((self.lots.floor > (-np.inf if self.procurement else 0)).any())

    def describe(self) -> str:
        rule = "descending" if self.procurement and self.rule == "ascending" else self.rule
        auctions = "procurement auctions" if self.procurement else "auctions"
        return f"{len(self.lots.bids):,} bids in {len(self.lots):,} {rule} {auctions}"

    def __repr__(self) -> str:
        return f"<BidLog {self.name!r}: {self.describe()}>"


def check_terms(
    rule: str, procurement: bool, fallback: float | None, baseline: float | None, rivals: str | None
) -> None:
    """Everything that can be refused before a long log is read."""
    require_choice("rule", rule, get_args(Rule))
    if procurement and not fallback:
        raise InputError(
            "procurement needs a fallback: what a contract that is not awarded costs the buyer elsewhere, "
            "in money or as a multiple of the appraisal"
        )
    for key, number in (("fallback", fallback), ("baseline", baseline)):
        if number is not None and amounts(key, number).ndim:
            raise InputError(f"{key} must be one number")
    if rivals is not None:
        require_choice("rivals", rivals, get_args(Rivals))
        if rule != "first-price":
            raise InputError("rivals applies to first-price logs only")


def _money(name: str, numbers: ArrayLike, rows: int | None = None) -> Floats:
    try:
        array = np.asarray(numbers, dtype=float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"{name} must be numbers") from None
    if array.ndim != 1 or not len(array) or len(array) != (rows or len(array)):
        raise InputError(f"{name} must be a flat list with one number for each row of the log")
    amounts(name, array[~np.isnan(array)])
    return array


def _codes(name: str, labels: ArrayLike, rows: int) -> Ints:
    """A small number for each distinct label, and -1 for a missing one."""
    array = np.asarray(labels, dtype=object if isinstance(labels, list | tuple) else None)
    if array.shape != (rows,):
        raise InputError(f"{name} must be a flat list with one label for each of the {rows:,} bids")
    if array.dtype.kind in "iu" and array.min() >= -1 and array.max() <= 4 * rows:
        return array.astype(np.int64, copy=False)

    import pandas as pd

    return np.asarray(pd.factorize(array)[0], dtype=np.int64)
