"""Second-price and ascending auctions, in which a reserve changes no one's bid.

A reserve r lifts each lower price p to r, and loses the lots whose highest value V is under r. If an unsold lot is
worth c, the gain is

    E[max(r - p, 0)] - (r - c) P(V < r).

The two rules differ only in whether V is in the log.
"""

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.solvers.logs.tally import Curves, Tally, levels, ratio


def _replay(tally: Tally, reserves: Floats, fallback: float, prices: Floats) -> Curves:
    """Take the highest bid for V. This assumes nothing about how values are distributed."""
    unsold = tally.below(tally.lots.top, reserves)
    return Curves(tally.shortfall(prices, reserves) - (reserves - fallback) * unsold, unsold)


def second_price(tally: Tally, reserves: Floats, fallback: float) -> Curves:
    lots = tally.lots
    return _replay(tally, reserves, fallback, np.where(np.isinf(lots.second), lots.top, lots.second))


def at_least(tally: Tally, reserves: Floats, fallback: float) -> Curves:
    """The worst case where winners pay their bids: none of them would have paid more."""
    return _replay(tally, reserves, fallback, tally.lots.top)


def ascending(tally: Tally, reserves: Floats, fallback: float, alike: bool) -> Curves:
    """The highest bid is the price, and the runner-up's last bid is the second-highest value.

    Of n independent values with distribution F, the second is under r with probability n F^(n-1) - (n-1) F^n. That
    gives F, and P(V < r) = F^n. Lower bids only count the bidders, so it does not matter if they fall short of values.
    """
    if alike:
        unsold = np.sum([_unsold(group, reserves) for group in tally.by_floor()], axis=0)
    else:
        unsold = _unsold_by_gaps(tally, reserves)
    return Curves(tally.shortfall(tally.lots.top, reserves) - (reserves - fallback) * unsold, unsold)


def _unsold(tally: Tally, reserves: Floats) -> Floats:
    """Above one existing reserve, those who bid are independent draws from the part of F that lies above it."""
    unsold, below = np.zeros((2, len(tally.takes), len(reserves)))
    weight, alone = np.zeros((len(tally.takes), 1)), []
    for group in tally.by_size():
        if group.lots.size[0] == 1:
            alone.append(group)
            continue
        shares, second, first = order_statistics(group.lots.size)
        observed = ratio(group.below(group.lots.second, reserves), total := group.total())
        unsold += total * np.interp(observed, second, first)
        below += total * np.interp(observed, second, shares)
        weight += total
    for lone in alone:
        # A lone bidder who paid p would also have paid r with probability (1 - F(r)) / (1 - F(p)).
        above = ratio(weight - below, weight)
        paid = np.diff(lone.below(lone.lots.top, reserves), prepend=0)
        at_price = np.column_stack([np.ones(len(above)), above[:, :-1]])
        unsold += paid.cumsum(1) - above * ratio(paid, at_price * (at_price > 1e-9)).cumsum(1)
    return unsold


def _unsold_by_gaps(tally: Tally, reserves: Floats) -> Floats:
    """For lots that differ in ways that the log does not show, where the spread of prices says little about values.

    Above the third bid two bidders are left, and the auction ends at twice the rate at which one of them drops out.
    The winner is taken to drop out at that same rate from the runner-up's bid on, or from a lone bidder's price.
    """
    lots = tally.lots
    contested = lots.size > 1
    start = np.where(contested, lots.second, lots.top)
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
