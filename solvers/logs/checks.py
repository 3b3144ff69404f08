"""What the bids themselves say about the assumptions made of them."""

from collections.abc import Iterable

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.logs.lots import Lots
from mechopt.formulations.logs.problem import BidLog
from mechopt.solvers.logs.first_price import Reading, markets
from mechopt.solvers.logs.replay import order_statistics
from mechopt.solvers.logs.tally import Tally

_NEGLIGIBLE = 0.02
# A number of rivals that the log hides moves the bids in one auction together too, though only a little.
_FROM_HIDDEN_RIVALS = 0.1


def _ranks(lots: Lots) -> Floats:
    """Each bid's rank among all, from -1/2 to 1/2."""
    _, position, counts = np.unique(lots.bids, return_inverse=True, return_counts=True)
    return np.asarray(((np.cumsum(counts) - counts / 2) / len(position) - 0.5)[position])


def sealed_reading(log: BidLog, tally: Tally) -> Reading:
    """How to unshade a first-price log.

    A bidder who knows of no rival offers the reserve. So lone bids above one show that it hides the number of rivals.
    """
    lots = log.lots
    known = _vary_with_size(tally) if log.rivals is None else log.rivals == "known"
    if not known:
        return Reading("unknown", _independent(markets(tally, False), _NEGLIGIBLE))
    if log.has_reserves and (lots.top > lots.floor)[lots.size == 1].any():
        return Reading("hidden", _independent(markets(tally, True), _FROM_HIDDEN_RIVALS))
    return Reading("known", _independent(markets(tally, True), _NEGLIGIBLE))


def _vary_with_size(tally: Tally) -> bool:
    """Whether bids differ with their number beyond chance. If that never varies, bidders must have known it."""
    if np.ptp(tally.lots.size) == 0:
        return True
    terms = np.concatenate(
        [
            np.bincount(lots.owner, _ranks(lots)) * (1 / lots.size - len(lots) / len(lots.bids))
            for lots in (market.lots for market in markets(tally, False))
        ]
    )
    return bool(abs(terms.sum()) > 3 * np.sqrt(terms @ terms))


def _independent(groups: Iterable[Tally], allowed: float) -> bool:
    """Whether two sealed bids in one auction are no more correlated in rank than is `allowed`."""
    products = []
    for group in groups:
        lots, rank = group.lots, _ranks(group.lots)
        pairs = np.bincount(lots.owner, rank) ** 2 - np.bincount(lots.owner, rank**2)
        products.append((pairs / lots.size / np.maximum(lots.size - 1, 1))[lots.size > 1])
    # Ranks have a variance of 1/12.
    return not _clearly_above(12 * np.concatenate(products), allowed)


def open_bids_alike(tally: Tally) -> bool:
    """Whether third bids are no closer to second bids than independent values would put them.

    Given the second value s, the third t is the highest of n - 2 draws under it, so (F(t) / F(s))^(n - 2) is uniform.
    Ties, and bids that fall short of values, only lower it.
    """
    closeness = [np.empty(0)]
    for lots in (group.lots for floor in tally.by_floor() for group in floor.by_size()):
        if lots.size.max() > 2:
            (shares, second, _), ranked = order_statistics(lots.size), np.sort(lots.second)
            upper = np.interp(np.searchsorted(ranked, lots.second, side="right") / len(lots), second, shares)
            lower = np.interp(np.searchsorted(ranked, lots.third()) / len(lots), second, shares)
            closeness.append(((lower / upper) ** (lots.size - 2))[lots.size > 2])
    return not _clearly_above(2 * np.concatenate(closeness) - 1, _NEGLIGIBLE)


def _clearly_above(terms: Floats, least: float) -> bool:
    """Whether their mean is above `least`, and above zero by three standard errors."""
    return bool(terms.sum() > max(least * len(terms), 3 * np.sqrt(terms @ terms)))
