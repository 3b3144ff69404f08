"""The broker of the iterative double auction. It knows the public limits and the bids, and nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from mechopt.formulations.arrays import Bools, Floats
from mechopt.formulations.errors import SolverError
from mechopt.formulations.markets.double_auction import Limits
from mechopt.solvers.markets.balance import Balance, balance

# Quoted quantities to the buyers' bids B and the sellers' bids s, all (buyers, sellers).
Bidding = Callable[[Floats], tuple[Floats, Floats]]

# A bid says nothing at zero, so quotes stay above these: a share of the seller's sales, and an amount.
_LEAST_SHARE, _LEAST, _MOST = 1e-20, 1e-70, 1e70
_FLATTEST = 1e-10
_WIDEST = 1e10


@dataclass(frozen=True)
class Round:
    """Quantities, and the unit prices that the bids for them imply: B / q for buyers and s q for sellers.

    `mismatch` is the largest relative gap between those, capacity price included, that no limit excuses.
    `quotes` counts the times that bids were called for so far. `idle` marks the pairs that have all but stopped.
    """

    quantities: Floats
    buyer_prices: Floats
    seller_prices: Floats
    capacity_prices: Floats
    idle: Bools
    mismatch: float
    quotes: int


def allocate(bids: Floats, asks: Floats, limits: Limits, guess: Floats) -> Balance:
    """Maximise sum B ln q - s q^2 / 2, Zhuang et al.'s (18). Where no limit binds, q = sqrt(B / s)."""

    def demand(price: Floats, bids: Floats, asks: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
        root = np.sqrt(price * price + 4 * bids * asks)
        free = np.fmax(2 * bids / (price + root), 0)
        return free.clip(lower, upper), np.where((free > lower) & (free < upper), free / root, 0)

    data = [np.maximum(bids, 0), np.maximum(asks, 0), limits.lower, limits.upper]
    return balance(demand, data, np.zeros(len(guess)), limits.capacity, guess)


class Broker:
    """Quotes quantities, collects bids and allocates, over and over.

    No quantity moves by more than its own factor, which shrinks when the quantity turns back: steep costs need that.
    If `probing`, then once a round fails to halve the mismatch, the broker also measures how elastic the bids are.
    """

    def __init__(self, bidding: Bidding, limits: Limits, probing: bool) -> None:
        self._bidding, self._limits, self._probing = bidding, limits, probing
        self._open = limits.upper > 0
        self._quotes = 0

    def rounds(self, start: Floats) -> Iterator[Round]:
        limits = self._limits
        quantities = self._within(start)
        now = self._call(quantities, np.zeros(len(limits.capacity)), self._within(np.zeros(start.shape)))
        reach, rising, slow = np.full(start.shape, 1e3), None, False
        while True:
            yield now
            with np.errstate(all="ignore"):
                q = now.quantities
                least = np.maximum(_LEAST_SHARE * q.sum(axis=0), _LEAST)
                upper = np.minimum(limits.upper, np.minimum(q * reach, _MOST))
                lower = np.maximum(limits.lower, np.minimum(np.maximum(q / reach, least), q))
                near = Limits(lower, upper, limits.capacity)
                if slow:
                    cleared = self._extrapolate(now, near)
                else:
                    cleared = allocate(
                        now.buyer_prices * q, self._per_unit(now.seller_prices, q), near, now.capacity_prices
                    )
                after = self._call(cleared.quantities, cleared.capacity_prices, q)
                was_rising, rising = rising, after.quantities > q
                turned = False if was_rising is None else rising != was_rising
                reach = np.where(turned, reach**0.35, np.minimum(reach**1.5, _WIDEST)).clip(1 + 1e-12)
            slow = self._probing and (slow or after.mismatch > now.mismatch / 2)
            now = after

    def _within(self, quantities: Floats) -> Floats:
        """Near quantities that meet every limit, and are positive wherever a pair may trade."""
        fitted = self._limits.fit(np.maximum(quantities, _LEAST_SHARE * quantities.sum(axis=0)))
        return np.where(self._open, np.maximum(fitted, _LEAST), 0.0)

    def _per_unit(self, amounts: Floats, quantities: Floats) -> Floats:
        return np.divide(amounts, quantities, out=np.zeros(quantities.shape), where=self._open)

    def _prices(self, quantities: Floats) -> tuple[Floats, Floats]:
        self._quotes += 1
        with np.errstate(all="ignore"):
            bids, asks = self._bidding(quantities)
            return self._per_unit(bids, quantities), asks * quantities

    def _call(self, quantities: Floats, capacity_prices: Floats, safe: Floats) -> Round:
        """Collect bids. If some trader cannot bid for so much, retreat towards the `safe` quantities."""
        for _ in range(60):
            values, costs = self._prices(quantities)
            if np.isfinite(values.sum() + costs.sum()):
                break
            quantities = np.where(quantities > safe, np.maximum(quantities / 4, np.sqrt(quantities * safe)), quantities)
            capacity_prices = np.zeros(len(capacity_prices))
        else:
            raise SolverError("the traders' bids are not finite, however little they are quoted; use the conic solver")
        limits, full = self._limits, costs + capacity_prices
        gap = (values - full) / (np.abs(values) + np.abs(full) + 1e-300)
        idle = (quantities <= 100 * np.maximum(_LEAST_SHARE * quantities.sum(axis=0), _LEAST)) & (limits.lower == 0)
        excused = np.where(gap > 0, quantities >= limits.upper, idle | (quantities <= limits.lower))
        mismatch = float(np.abs(gap).max(where=~excused, initial=0))
        return Round(quantities, values, costs, capacity_prices, idle & (gap <= 0), mismatch, self._quotes)

    def _extrapolate(self, now: Round, near: Limits) -> Balance:
        """A Newton step in ln q, from two trial quotes that take the same small amount off each seller's total.

        One takes it from the largest buyer alone, so the asks to the others move by congestion only. The other takes
        it from all in proportion, and what moves beyond congestion is each pair's own elasticity.
        """
        q, values, costs = now.quantities, now.buyer_prices, now.seller_prices
        step, sold = min(1e-4, 0.1 / len(q)), q.sum(axis=0)
        largest = q.argmax(axis=0), np.arange(len(sold))
        trial, others = q.copy(), self._open.copy()
        trial[largest] -= step * sold
        others[largest] = False
        shared = (costs - self._prices(trial)[1]).min(axis=0, where=others, initial=np.inf)
        shared = np.where(np.isfinite(shared) & (shared > 0), shared, 0)
        congestion = np.where(sold > 0, shared / (step * sold), 0)
        trial_values, trial_costs = self._prices(q * (1 - step))
        elasticity = np.fmax((trial_values - values) / values, 0)
        elasticity += np.fmax((costs - trial_costs - shared) / (costs + now.capacity_prices), 0)
        response = 1 / np.maximum(elasticity / step, _FLATTEST)
        data = [q, np.maximum(values, 0), costs - congestion * sold, response, near.lower, near.upper]
        return balance(_respond, data, congestion, near.capacity, now.capacity_prices + congestion * sold)


def _respond(surcharge: Floats, *data: Floats) -> tuple[Floats, Floats]:
    """Demand at constant elasticity, except that growth is at most linear, since bids that are flat now may bend."""
    quantities, values, own, response, lower, upper = data
    price = np.maximum(own + surcharge, 1e-300)
    ratio = values / price
    power = np.exp((np.log(ratio) * response).clip(-30, 30))
    line = 1 + np.maximum(ratio - 1, 0) * response
    free = quantities * np.fmin(power, line)
    slopes = np.where(power <= line, free, quantities * ratio) * response / price
    return free.clip(lower, upper), np.where((free > lower) & (free < upper), slopes, 0)
