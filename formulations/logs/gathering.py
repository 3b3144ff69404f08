"""From a log's rows to its auctions: who won, what was paid, and what must be set aside."""

from typing import NamedTuple

import numpy as np

from mechopt.formulations.arrays import Bools, Floats, Ints
from mechopt.formulations.errors import InputError
from mechopt.formulations.logs.columns import Columns
from mechopt.formulations.logs.lots import Lots
from mechopt.formulations.logs.outliers import absurd_auctions, judge_appraisals
from mechopt.formulations.logs.screen import ROUNDING, Screen
from mechopt.formulations.logs.units import Units

_PRICE_ROUNDING = 1e-3
_MOST_CONTRADICTIONS = 0.2


class Outcomes(NamedTuple):
    """How many auctions went `unsold`, `passed_over` their best bid, and had `placeholders` for appraisals."""

    unsold: int
    passed_over: int
    placeholders: int


class Gathering:
    """Screens the rows as it is built. Amounts are money by auction, negated in procurement."""

    def __init__(
        self, columns: Columns, units: Units, *, rule: str, sign: int, keep_outliers: bool, per_unit: bool
    ) -> None:
        self._units = units
        self._rule = rule
        self._sign = sign
        money = columns.prices if columns.bids is None else columns.bids
        assert money is not None
        self.screen = screen = Screen(_with_spare(columns.auctions, np.isnan(money)), sign * money)
        screen.spoilt[screen.auctions[columns.auctions < 0]] = True
        self._rows = screen.sizes()
        self._passed_over = np.zeros(screen.count, dtype=bool)
        self._scale = self._appraised(columns.appraisals, money)
        paid = None if columns.prices is None else screen.shared(columns.prices, "price")
        if paid is not None and columns.bids is not None:
            units.check_prices(np.abs(screen.highest(screen.bids)), paid)
        screen.drop(np.isnan(money), "without a bid" if paid is None else "without a bid or a sale")

        reserve = self._reserves(columns.reserves)
        if paid is not None:
            # A price of nothing marks an unsold lot, unless the reserve is known to have been nothing too.
            sold = (paid > 0) | ((paid == 0) & (reserve == 0) & (sign > 0))
            screen.drop(~sold[screen.auctions], "in an auction that did not sell")
        self._placeholders = 0
        if columns.appraisals is not None:
            self._screen_appraisals(keep_outliers, per_unit)
        self._floor = np.where(reserve > 0, sign * reserve, 0.0 if sign > 0 else -np.inf)
        self._floor_known = columns.reserves is not None and units.check_reserves(
            money[screen.kept], reserve[screen.auctions[screen.kept]]
        )
        if columns.winners is not None:
            self._keep_winners(columns.winners, columns.bidders)
        self._meet_floor()
        if columns.bidders is not None:
            # In an open auction one bidder makes many bids, so unnamed rows count as one bidder, not so many rivals.
            screen.drop_repeats(columns.bidders + 1 if rule == "ascending" else columns.bidders)
        self._price = None if paid is None else self._priced(sign * paid, columns.winners is not None)
        if not keep_outliers:
            absurd = absurd_auctions(screen, self._scale)
            screen.drop_auctions(absurd, "in an auction with an absurd bid (see keep_outliers)")
        self.sizes = self._sizes(columns.bidder_counts)
        self.outcomes = Outcomes(
            unsold=int(((self._rows > 0) & ~screen.spoilt & (self.sizes == 0)).sum()),
            passed_over=int((self._passed_over & (self.sizes > 0)).sum()),
            placeholders=self._placeholders,
        )

    def lots(self) -> Lots:
        """The auctions that are left, and sold."""
        sold = self.sizes > 0
        scale = self._scale[sold]
        floor = self._floor[sold] / scale
        size = self.sizes[sold]
        listed = self.screen.sizes()[sold]
        bids = self.screen.ranked(self._scale)
        last = np.cumsum(listed) - 1
        top = bids[last]
        second = np.where(listed > 1, bids[last - 1], floor)
        unpriced = np.zeros(len(size), dtype=bool)
        price: Floats
        if self._price is not None:
            price = self._price[sold] / scale
        elif self._rule == "second-price":
            # A lone bidder paid a reserve. The highest that all auctions can have had is the lowest bid of all.
            unpriced = (size == 1) & (np.isinf(floor) | (not self._floor_known))
            price = np.where(unpriced, np.maximum(bids.min(), floor), second)
        else:
            price = top
        second = np.where(size > 1, np.where(listed > 1, np.minimum(second, price), price), floor)
        owner = np.repeat(np.arange(len(size)), listed)
        return Lots(scale, floor, size, top, second, price, unpriced, listed, bids, owner)

    def _appraised(self, appraisals: Floats | None, money: Floats) -> Floats:
        screen = self.screen
        if appraisals is None:
            return np.ones(screen.count)
        screen.drop(np.isnan(money) & ~np.isnan(appraisals), "with an appraisal and no bid")
        scale = screen.shared(appraisals, "appraisal")
        screen.drop_auctions(~(scale > 0), "in an auction without an appraisal")
        scale = np.where(scale > 0, scale, 1.0)
        if (money > 1e100 * scale[screen.auctions]).any():
            raise InputError("a bid is over 1e100 times its appraisal; check the appraisals")
        return scale

    def _screen_appraisals(self, keep_outliers: bool, per_unit: bool) -> None:
        usual, placeholders = judge_appraisals(self.screen, self._scale)
        if not per_unit:
            self._units.check_appraisals(usual)
        if not keep_outliers:
            self._placeholders = int(placeholders.sum())
            self.screen.drop_auctions(
                placeholders, "in an auction whose appraisal is a placeholder (see keep_outliers)"
            )

    def _reserves(self, reserves: Floats | None) -> Floats:
        if reserves is None:
            return np.full(self.screen.count, np.nan)
        return self.screen.shared(reserves, "reserve") if reserves.ndim else self._scale * reserves

    def _meet_floor(self) -> None:
        screen = self.screen
        screen.drop(screen.bids < _less(self._floor, 1e-12)[screen.auctions], "short of the existing reserve")
        np.maximum(screen.bids, self._floor[screen.auctions], out=screen.bids)

    def _keep_winners(self, winners: Bools, bidders: Ints | None) -> None:
        screen = self.screen
        who = (np.arange(len(winners)) if bidders is None else bidders).astype(float)
        several = screen.highest(who, winners) > -screen.highest(-who, winners)
        self._contradict(several, "with more than one winner", "winners")
        winning = screen.highest(screen.bids, winners)
        screen.drop(np.isnan(winning)[screen.auctions], "in an auction that did not sell")
        self._pass_over(winning)

    def _pass_over(self, winning: Floats) -> None:
        better = self.screen.bids > winning[self.screen.auctions]
        self._passed_over |= self.screen.sizes(better) > 0
        self.screen.drop(better, "better than the winning bid, and so taken to be ineligible")

    def _priced(self, price: Floats, winners_named: bool) -> Floats:
        """The prices, in the auctions where the rule and the bids allow them."""
        screen = self.screen
        least = _less(price, _PRICE_ROUNDING)
        most = -_less(-price, _PRICE_ROUNDING)
        self._contradict(most < self._floor, "whose price is short of its reserve", "prices", "reserves")
        self._contradict(screen.highest(screen.bids) < least, "whose price is beyond its best bid", "prices", "bids")
        above = screen.bids > most[screen.auctions]
        if self._rule == "first-price":
            # The price is the winning bid. A row that stands for its whole auction may show a better one.
            summary = above & (screen.sizes() == 1)[screen.auctions] & screen.kept
            screen.bids[summary] = price[screen.auctions[summary]]
            self._passed_over[screen.auctions[summary]] = True
            unmatched = ~(screen.highest(screen.bids, ~above | summary) >= least)
            self._contradict(unmatched, "whose price is none of its bids", "prices", "bids")
            self._pass_over(most)
            return screen.highest(screen.bids)
        if not winners_named:
            self._contradict(screen.sizes(above) > 1, "whose price is short of two of its bids", "prices", "bids")
        return np.asarray(np.clip(price, self._floor, screen.highest(screen.bids)))

    def _sizes(self, counts: Floats | None) -> Ints:
        """The number of bidders in each auction that is kept. Without a count, a price above the reserve shows two."""
        screen = self.screen
        if counts is not None:
            given = screen.shared(counts, "number of bidders")
            if (listed := screen.sizes()).max() > 1:  # The count takes in the bids that were set aside.
                given = np.where(given <= self._rows, np.minimum(given, listed), given)
            self._contradict(
                ~(given >= screen.sizes()), "with fewer bidders counted than bids", "bidder_counts", "bids"
            )
            if self._rule == "second-price" and self._price is None:
                self._contradict((given > 1) & (screen.sizes() == 1), "with no second bid", "bidder_counts", "bids")
            return np.where(screen.sizes() > 0, given, 0).astype(np.int64)
        sizes = screen.sizes()
        if self._price is None or sizes.max() > 1:
            return sizes
        return np.asarray(sizes + ((sizes == 1) & (_less(self._price, ROUNDING) > self._floor)))

    def _contradict(self, auctions: Bools, fault: str, *roles: str) -> None:
        """A few such auctions are slips, and are set aside. Many show that the columns or the rule are misnamed."""
        live = self.screen.sizes() > 0
        if (count := (auctions & live).sum()) > _MOST_CONTRADICTIONS * live.sum():
            names = " and ".join(self._units.names[role] for role in roles)
            raise InputError(f"{count:,} of {live.sum():,} auctions are ones {fault}; check {names}, and the rule")
        self.screen.drop_auctions(auctions & live, f"in an auction {fault}")


def _less(amounts: Floats, share: float) -> Floats:
    return amounts - share * np.abs(amounts)


def _with_spare(auctions: Ints, bidless: Bools) -> Ints:
    """Rows with neither a label nor a bid are put in an auction of their own."""
    if (missing := (auctions < 0) & ~bidless).any():
        raise InputError(f"auctions[{missing.argmax()}] is missing")
    return auctions if auctions.min() >= 0 else np.where(auctions < 0, auctions.max() + 1, auctions)
