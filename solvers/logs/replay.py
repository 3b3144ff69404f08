"""Second-price and ascending auctions, in which a reserve changes no one's bid.

A reserve r lifts each lower price p to r, and loses the lots whose highest value V is under r. If an unsold lot is
worth c, the gain is

    E[max(r - p, 0)] - (r - c) P(V < r).

The two rules differ only in whether V is in the log.
"""

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.logs.lots import Lots
from mechopt.solvers.logs.tally import Curves, Tally, levels, ratio


def at_least(tally: Tally, reserves: Floats, fallback: float, prices: Floats | None = None) -> Curves:
    """Take the highest bid for V, which assumes nothing about how values are distributed.

    That is exact where the bid is the winner's value. Under any other rule it is the worst case.
    """
    unsold = tally.below(tally.lots.top, _met_at(reserves))
    lifted = tally.shortfall(tally.lots.price if prices is None else prices, reserves)
    return Curves(lifted - (reserves - fallback) * unsold, unsold)


def by_auction(lots: Lots, reserve: float, fallback: float) -> Floats:
    """What each auction adds to `at_least`, in money."""
    return lots.scale * (np.where(lots.top < _met_at(reserve), fallback, np.maximum(lots.price, reserve)) - lots.price)


def _met_at(reserves: Floats | float) -> Floats:
    """A bid that equals a reserve but for rounding meets it."""
    return np.asarray(reserves - 1e-12 * np.abs(reserves))


def bids_as_values(tally: Tally, reserves: Floats, fallback: float) -> Curves:
    """The log as if it were of second-price auctions."""
    lots = tally.lots
    return at_least(tally, reserves, fallback, np.where(np.isinf(lots.second), lots.top, lots.second))


def ascending(tally: Tally, reserves: Floats, fallback: float, alike: bool) -> Curves:
    """The winner's value is hidden, and the runner-up's last bid is the second-highest value.

    Of n independent values with distribution F, the second is under r with probability n F^(n-1) - (n-1) F^n. That
    gives F, and P(V < r) = F^n. Lower bids only count the bidders, so it does not matter if they fall short of values.
    """
    if alike:
        unsold = np.sum([_unsold(group, reserves) for group in tally.by_floor()], axis=0)
    else:
        unsold = _unsold_by_gaps(tally, reserves)
    return Curves(tally.shortfall(tally.lots.price, reserves) - (reserves - fallback) * unsold, unsold)


def _unsold(tally: Tally, reserves: Floats) -> Floats:
    """Above one existing reserve, those who bid are independent draws from the part of F that lies above it."""
    unsold = np.zeros((len(tally.takes), len(reserves)))
    for group in tally.by_size():
        if group.lots.size[0] == 1:
            unsold += _unsold_alone(group, _still_in(tally, reserves), reserves)
        else:
            _, second, first = order_statistics(group.lots.size)
            total = group.total()
            unsold += total * np.interp(ratio(group.below(group.lots.second, reserves), total), second, first)
    return unsold


def _still_in(tally: Tally, reserves: Floats) -> Floats:
    """1 - F, from all contested auctions together.

    Low values are seldom second, so the log says little of them, and the unseen auction keeps that doubt in.
    """
    if not len(contested := np.flatnonzero(tally.lots.size > 1)):
        return np.zeros((len(tally.takes), len(reserves)))
    group = tally.take(contested)
    shares, second, _ = order_statistics(group.lots.size)
    unseen = group.unseen[:, None] * group.weights.mean()
    below = group.below(group.lots.second, reserves) + unseen * (reserves > tally.lots.price.min())
    return np.asarray(1 - np.interp(ratio(below, group.total() + unseen), second, shares))


def _unsold_alone(lone: Tally, still_in: Floats, reserves: Floats) -> Floats:
    """A lone bidder who paid p would also have paid r with probability (1 - F(r)) / (1 - F(p))."""
    paid = np.diff(lone.below(lone.lots.price, reserves), prepend=0)
    at_price = np.column_stack([np.ones(len(still_in)), still_in[:, :-1]])
    return np.asarray(paid.cumsum(1) - still_in * ratio(paid, at_price * (at_price > 1e-9)).cumsum(1))


def _unsold_by_gaps(tally: Tally, reserves: Floats) -> Floats:
    """For lots that differ in ways that the log does not show, where the spread of prices says little about values.

    Above the third bid two bidders are left, and the auction ends at twice the rate at which one of them drops out.
    The winner is taken to drop out at that same rate from the runner-up's bid on, or from a lone bidder's price.
    """
    lots = tally.lots
    contested = lots.size > 1
    start = np.where(contested, lots.second, lots.price)
    third = np.where(contested, np.maximum(lots.third(), reserves[0]), start)
    exposure = np.diff(tally.shortfall(third, reserves) - tally.shortfall(start, reserves))
    entered = tally.below(start, reserves)
    exits = np.diff(tally.below(start, reserves, contested))
    # Where the log shows no duel at all, nothing says that a winner would have gone on.
    rate = np.where(exposure > 0, ratio(exits * np.diff(reserves), 2 * exposure), 50.0) + 1e-9
    stays, joins = np.exp(-rate), np.diff(entered) * -np.expm1(-rate) / rate
    willing = entered.copy()
    for step in range(len(reserves) - 1):
        willing[:, step + 1] = willing[:, step] * stays[:, step] + joins[:, step]
    return entered - willing


def order_statistics(sizes: Ints) -> tuple[Floats, Floats, Floats]:
    """Values of F, and at each the chances that the second and the first value lie below, over a mix of sizes."""
    counts, frequency = np.unique(sizes, return_counts=True)
    shares = levels(2000)[:, None] ** (2 / counts[0])
    first = shares**counts
    second = counts * shares ** (counts - 1) - (counts - 1) * first
    return shares[:, 0], second @ frequency / len(sizes), first @ frequency / len(sizes)
