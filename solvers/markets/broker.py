"""The broker of the iterative double auction. It knows the public limits and the bids, and nothing else."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from mechopt.formulations.arrays import Bools, Floats
from mechopt.formulations.errors import SolverError
from mechopt.formulations.markets.double_auction import Limits
from mechopt.solvers.markets.balance import Balance, balance, full

# Quoted quantities to the buyers' bids B and the sellers' bids s, all (buyers, sellers).
Bidding = Callable[[Floats], tuple[Floats, Floats]]

# A bid says nothing at zero, so quotes stay above these: a share of the seller's sales, and an amount.
_LEAST_SHARE, _LEAST, _MOST = 1e-20, 1e-70, 1e70
_FLATTEST = 1e-10
_FIRST_REACH, _WIDEST_REACH = 1e3, 1e10
_MOST_RETREATS = 60
# Newton steps alone finish nearly every market within this many rounds, and momentum would only disturb them.
_NEWTON_ROUNDS = 25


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

    @property
    def bids(self) -> Floats:
        return self.buyer_prices * self.quantities

    @property
    def asks(self) -> Floats:
        return _per_unit(self.seller_prices, self.quantities)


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
    If `probing`, then once a round fails to quarter the mismatch, the broker also measures how elastic bids are.
    """

    def __init__(self, bidding: Bidding, limits: Limits, probing: bool) -> None:
        self._bidding, self._limits, self._probing = bidding, limits, probing
        self._open = limits.upper > 0
        self._quotes = 0

    def rounds(self, start: Floats) -> Iterator[Round]:
        now = self._call(self._within(start), np.zeros(start.shape[1]), self._within(np.zeros(start.shape)))
        reach, rising, slow = np.full(start.shape, _FIRST_REACH), None, False
        streak, last = 0, now.quantities
        for number in count():
            yield now
            with np.errstate(all="ignore"):
                q, near = now.quantities, self._near(now.quantities, reach)
                cleared = self._newton(now, near) if slow else allocate(now.bids, now.asks, near, now.capacity_prices)
                quote, rents = cleared.quantities, cleared.capacity_prices
                was_rising, rising = rising, quote > q
                if was_rising is not None:
                    reach = (reach ** np.where(rising == was_rising, 1.5, 0.35)).clip(1 + 1e-12, _WIDEST_REACH)
                # Trade creeps between sellers whose goods are substitutes, so a steady drift gains Nesterov's momentum.
                drift, last = quote - last, quote
                creeping = slow and number > _NEWTON_ROUNDS
                uphill = creeping and np.einsum("pk,pk", now.buyer_prices - now.seller_prices - rents, drift) > 0
                streak = streak + 1 if uphill else 0
                if streak > 3:
                    quote = near.fit(np.maximum(quote + (1 - 3 / streak) * drift, quote / 2))
                    rents = np.where(full(quote, near.capacity), rents, 0)
                after = self._call(quote, rents, q)
            slow = self._probing and (slow or after.mismatch > now.mismatch / 4)
            now = after

    def _near(self, quantities: Floats, reach: Floats) -> Limits:
        """The limits, narrowed to within a factor `reach` of these quantities."""
        lower = np.minimum(np.maximum(quantities / reach, _least(quantities)), quantities)
        upper = np.minimum(quantities * reach, _MOST)
        limits = self._limits
        return Limits(np.maximum(limits.lower, lower), np.minimum(limits.upper, upper), limits.capacity)

    def _within(self, quantities: Floats) -> Floats:
        """Near quantities that meet every limit, and are positive wherever a pair may trade."""
        fitted = self._limits.fit(np.maximum(quantities, _least(quantities)))
        return np.where(self._open, np.maximum(fitted, _LEAST), 0.0)

    def _prices(self, quantities: Floats) -> tuple[Floats, Floats]:
        self._quotes += 1
        with np.errstate(all="ignore"):
            bids, asks = self._bidding(quantities)
            return _per_unit(bids, quantities), asks * quantities

    def _call(self, quantities: Floats, capacity_prices: Floats, safe: Floats) -> Round:
        """Collect bids. If some trader cannot bid for so much, retreat towards the `safe` quantities."""
        for _ in range(_MOST_RETREATS):
            values, costs = self._prices(quantities)
            if np.isfinite(values).all() and np.isfinite(costs).all():
                break
            quantities = np.where(quantities > safe, np.maximum(quantities / 4, np.sqrt(quantities * safe)), quantities)
            capacity_prices = np.zeros(len(capacity_prices))
        else:
            raise SolverError("the traders' bids are not finite, however little they are quoted; use the conic solver")
        limits, charged = self._limits, costs + capacity_prices
        gap = (values - charged) / (np.abs(values) + np.abs(charged) + 1e-300)
        idle = (quantities <= 100 * _least(quantities)) & (limits.lower == 0) & (gap <= 0)
        excused = np.where(gap > 0, quantities >= limits.upper, idle | (quantities <= limits.lower))
        mismatch = float(np.abs(gap).max(where=~excused, initial=0))
        return Round(quantities, values, costs, capacity_prices, idle, mismatch, self._quotes)

    def _newton(self, now: Round, near: Limits) -> Balance:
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


def _least(quantities: Floats) -> Floats:
    return np.asarray(np.maximum(_LEAST_SHARE * quantities.sum(axis=0), _LEAST))


def _per_unit(amounts: Floats, quantities: Floats) -> Floats:
    return np.divide(amounts, quantities, out=np.zeros(quantities.shape), where=quantities > 0)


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
