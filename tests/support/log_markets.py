"""Markets that keep or break the assumptions made of a bid log, and the true gain of a reserve on fresh auctions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.integrate import cumulative_trapezoid
from scipy.special import log_ndtr, ndtr

import mechopt as mo

SCORES = np.linspace(-5.5, 5.5, 2001)
FRESH = 200_000


class Auctions(NamedTuple):
    """Amounts are negated in procurement. `values` fall along a row, are multiples of `worth`, and end in -inf."""

    values: np.ndarray
    bidders: np.ndarray
    worth: np.ndarray
    floor: np.ndarray


class Trial(NamedTuple):
    """The verdict on one log, and the true gain of its reserve as a share of what is paid."""

    verdict: str
    truth: float = 0.0
    covered: bool = True


@dataclass(frozen=True)
class Scenario:
    """A value is the lot's worth, which bidders see, times a draw from `values`. Bids are in equilibrium."""

    rule: str
    values: Any = field(default_factory=stats.uniform)
    bidders: tuple[int, ...] = (3,)
    fallback: float = 0.0
    procurement: bool = False
    lots: Any = None  # The distribution of worth.
    entry: float = 0.0  # How closely the number of bidders follows worth.
    correlation: float = 0.0  # Between the draws' normal scores. First price takes it for two bidders only.
    strong: float = 1.0  # What multiplies one bidder's draw. Not for first price.
    risk: float = 1.0  # The power of a first-price bidder's utility.
    reserve: Any = None  # As a multiple of worth: a number or a distribution.
    named: bool = True
    shortfall: Callable | None = None  # The share of their values that those under the runner-up bid.
    placeholders: tuple[float, float] | None = None  # Worth is logged as the appraisal, but in this share as this.
    passed_over: float = 0.0  # The share of auctions with one more bid, the best, that was not accepted.
    prices_only: bool = False

    @property
    def sign(self):
        return -1 if self.procurement else 1

    def under(self, rule, **changes):
        return replace(self, rule=rule, **changes)

    @cached_property
    def _grid(self):
        return self.sign * self.values.ppf(ndtr(self.sign * SCORES))

    def draw(self, auctions, rng):
        quality, crowd, common = rng.standard_normal((3, auctions))
        crowd = self.entry * quality + np.sqrt(1 - self.entry**2) * crowd
        bidders = np.array(self.bidders)[(ndtr(crowd) * len(self.bidders)).astype(int)]
        own = rng.standard_normal((auctions, max(3, *self.bidders)))
        scores = np.sqrt(self.correlation) * common[:, None] + np.sqrt(1 - self.correlation) * own
        values = np.interp(scores, SCORES, self._grid)
        values[:, 0] *= self.strong
        values[np.arange(values.shape[1]) >= bidders[:, None]] = -np.inf
        worth = np.ones(auctions) if self.lots is None else self.lots.ppf(ndtr(quality))
        floor = np.full(auctions, self._grid[0] if self.procurement else 0.0)
        if self.reserve is not None:
            floor[:] = self.sign * (self.reserve if np.isscalar(self.reserve) else self.reserve.rvs(auctions, rng))
        return Auctions(-np.sort(-values), bidders, worth, floor)

    def _shaded(self, values, bidders, floor):
        """The bid v - (integral of W from the floor to v) / W(v), where W' / W is the best rival's reverse hazard."""
        bids = np.empty(len(values))
        for count in set(self.bidders):
            slant = np.sqrt((1 - self.correlation) / (1 + self.correlation))
            winning = np.exp(log_ndtr(slant * SCORES) * (count - 1) / self.risk / (1 - self.correlation))
            rent = cumulative_trapezoid(winning, self._grid, initial=0)
            value, least = values[bidders == count], floor[bidders == count]
            kept = np.interp(value, self._grid, rent) - np.interp(least, self._grid, rent)
            bids[bidders == count] = value - kept / np.interp(value, self._grid, winning)
        return bids

    def prices(self, auctions, floor):
        """What the winner pays as a multiple of worth, or NaN if nothing sells."""
        best, second = auctions.values[:, :2].T
        paid = self._shaded(best, auctions.bidders, floor) if self.rule == "first-price" else np.maximum(second, floor)
        return np.where(best >= floor, paid, np.nan)

    def log(self, count, seed):
        rng = np.random.default_rng(seed)
        auctions = self.draw(count, rng)
        values, bidders, worth, floor = auctions
        made = values >= floor[:, None]
        bids = np.where(made, values, np.nan)
        if self.rule == "first-price":
            bids = np.column_stack([self._shaded(column, bidders, floor) for column in bids.T])
        elif self.rule == "ascending":
            bids[:, 0] = self.prices(auctions, floor)
        if self.shortfall:
            bids[:, 2:] = np.maximum(bids[:, 2:] * self.shortfall(rng, bids[:, 2:].shape), floor[:, None])
        money = self.sign * worth
        terms = {"rule": self.rule, "procurement": self.procurement, "fallback": self.fallback}
        columns = {"reserves": floor * money} if self.reserve is not None and self.named else {}
        if self.placeholders:
            share, placeholder = self.placeholders
            columns["appraisals"] = np.where(rng.random(count) < share, placeholder, worth)
        if self.prices_only:
            prices = self.prices(auctions, floor) * money
            return mo.logs.BidLog(prices=prices, bidder_counts=made.sum(1), **columns, **terms)
        if self.passed_over:
            rejected = np.where(rng.random(count) < self.passed_over, bids[:, 0] + abs(bids[:, 0]) / 5, np.nan)
            bids = np.column_stack([bids, rejected])
        auction, place = np.nonzero(~np.isnan(bids))
        columns = {name: column[auction] for name, column in columns.items()}
        if self.passed_over:
            columns["winners"] = place == 0
        return mo.logs.BidLog(auction, bids[auction, place] * money[auction], bidders=place, **columns, **terms)

    @cached_property
    def _fresh(self):
        auctions = self.draw(FRESH, np.random.default_rng(2**40))
        return auctions, self.prices(auctions, auctions.floor)

    def true_gain(self, reserve):
        """As a share of what is paid without that reserve."""
        auctions, before = self._fresh
        unit = 1 if self.placeholders else auctions.worth
        after = self.prices(auctions, np.maximum(auctions.floor, self.sign * reserve / unit))
        net = np.nan_to_num([after, before], nan=0) * auctions.worth
        net += np.isnan([after, before]) * self.sign * self.fallback * auctions.worth / unit
        return (net[0] - net[1]).sum() / abs(np.nansum(before * auctions.worth))

    def trial(self, count, seed, resamples=1000):
        try:
            decision = mo.solve(self.log(count, seed), mo.logs.ReserveSearch(resamples=resamples))
        except mo.InputError:
            return Trial("refused")
        truth = 0.0 if decision.reserve is None else self.true_gain(decision.reserve)
        slack = 1e-4  # The truth is itself simulated.
        return Trial(
            decision.verdict, truth, decision.gain_share.low - slack <= truth <= decision.gain_share.high + slack
        )


def by_share(least, most):
    return lambda rng, shape: rng.uniform(least, most, shape)


def now_and_then(chance):
    return lambda rng, shape: np.where(rng.random(shape) < chance, rng.random(shape), 1)


SECOND, FIRST, OPEN = "second-price", "first-price", "ascending"
_CLOSE, _UNLIKE = stats.lognorm(0.1), stats.lognorm(0.6, scale=100)
_REGULAR = {
    "uniform, 3": Scenario(OPEN),
    "exponential, 2 to 4": Scenario(OPEN, stats.expon(), (2, 3, 4)),
    "lognormal, 2 to 5": Scenario(OPEN, stats.lognorm(0.7, scale=100), (2, 3, 4, 5), fallback=30),
    "uniform, 5": Scenario(OPEN, bidders=(5,)),
    "a named reserve, 3": Scenario(OPEN, reserve=0.25),
    "procurement, 3": Scenario(OPEN, stats.lognorm(0.5), fallback=1.5, procurement=True),
}
REGULAR = {(name, rule): market.under(rule) for rule in (SECOND, FIRST, OPEN) for name, market in _REGULAR.items()} | {
    ("uniform, 2", SECOND): Scenario(SECOND, bidders=(2,)),
    ("uniform, 2", FIRST): Scenario(FIRST, bidders=(2,)),
    ("uniform, 1 to 4", SECOND): Scenario(SECOND, bidders=(1, 2, 3, 4)),
}

_TENDER = Scenario(FIRST, stats.uniform(0.6, 0.4), fallback=1.5, procurement=True, lots=stats.lognorm(1, scale=5e4))
_BROKEN = {
    "unlike lots, 2": (Scenario(OPEN, _CLOSE, (2,), lots=_UNLIKE), SECOND, FIRST, OPEN),
    "unlike lots, 2 to 5": (Scenario(OPEN, stats.lognorm(0.4), (2, 3, 4, 5), lots=_UNLIKE), FIRST, OPEN),
    "lots a little unlike, 4": (Scenario(OPEN, bidders=(4,), lots=stats.lognorm(0.2)), FIRST, OPEN),
    "a few cheap lots": (
        Scenario(OPEN, lots=stats.rv_histogram(([4, 0, 96], [0.3, 0.4, 0.99, 1]), density=False)),
        FIRST,
        OPEN,
    ),
    "correlated values, 2": (Scenario(OPEN, bidders=(2,), correlation=0.7), SECOND, FIRST, OPEN),
    "correlated values, 3": (Scenario(OPEN, stats.expon(), correlation=0.3), OPEN),
    "unlike lots, third bids far short": (Scenario(OPEN, _CLOSE, lots=_UNLIKE, shortfall=by_share(0.3, 1)), OPEN),
    "unlike lots, some third bids short": (
        Scenario(OPEN, stats.lognorm(0.5), (3, 4), lots=_UNLIKE, shortfall=now_and_then(0.4)),
        OPEN,
    ),
    "correlated, third bids a little short": (Scenario(OPEN, correlation=0.4, shortfall=by_share(0.6, 1)), OPEN),
    "one strong bidder": (Scenario(OPEN, strong=2.5), SECOND, OPEN),
    "the best reserve, named": (Scenario(OPEN, reserve=0.5), SECOND, FIRST, OPEN),
    "the best reserve, not named": (Scenario(OPEN, reserve=0.5, named=False), SECOND, FIRST, OPEN),
    "varied reserves, not named": (Scenario(OPEN, reserve=stats.uniform(0.4, 0.3), named=False), SECOND, FIRST, OPEN),
    "reserves by lot, not named": (Scenario(OPEN, lots=_UNLIKE, reserve=0.5, named=False), SECOND, FIRST, OPEN),
    "a ceiling, not named": (
        Scenario(OPEN, stats.uniform(1, 1), fallback=2.2, procurement=True, reserve=1.6, named=False),
        SECOND,
        FIRST,
    ),
    "hidden rivals, 2 to 5": (Scenario(FIRST, bidders=(2, 3, 4, 5), reserve=0.4), FIRST),
    "hidden rivals, the best reserve": (Scenario(FIRST, bidders=(2, 8), reserve=0.5), FIRST),
    "risk-averse, 2 to 4": (Scenario(FIRST, bidders=(2, 3, 4), risk=0.5), FIRST),
    "risk-averse, lognormal, 2 to 5": (Scenario(FIRST, stats.lognorm(0.7), (2, 3, 4, 5), risk=0.5), FIRST),
    "a little risk-averse, 2 to 4": (Scenario(FIRST, stats.expon(), (2, 3, 4), risk=0.75), FIRST),
    "placeholders in 2%": (replace(_TENDER, placeholders=(0.02, 7.5)), SECOND, FIRST),
    "placeholders in 60%": (replace(_TENDER, placeholders=(0.6, 1)), FIRST),
    "placeholders of a usual size": (replace(_TENDER, placeholders=(0.1, 5e4)), FIRST),
}
BROKEN = {(name, rule): market.under(rule) for name, (market, *rules) in _BROKEN.items() for rule in rules}

_COUNTED = Scenario(OPEN, bidders=(2, 3, 4, 5), prices_only=True)
OTHER_LAYOUTS = {
    ("prices only, regular", OPEN): _COUNTED,
    ("prices only, unlike lots", OPEN): replace(_COUNTED, values=_CLOSE, lots=_UNLIKE),
    ("prices only, good lots draw more bidders", OPEN): replace(_COUNTED, values=_CLOSE, lots=_UNLIKE, entry=0.6),
    ("prices only, unlike lots", FIRST): _COUNTED.under(FIRST, values=_CLOSE, lots=_UNLIKE),
    ("best bids passed over", SECOND): Scenario(SECOND, passed_over=0.3),
    ("best bids passed over", FIRST): Scenario(FIRST, passed_over=0.3),
}
# With one number of bidders these are exactly the bids of neutral ones with higher values, so no reading can tell.
UNSEEN = {("risk-averse, always 2", FIRST): Scenario(FIRST, bidders=(2,), risk=0.5)}
