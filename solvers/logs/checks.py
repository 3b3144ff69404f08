"""What the bids themselves say about the assumptions made of them."""

from collections.abc import Iterable

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.logs.lots import Lots
from mechopt.formulations.logs.problem import BidLog
from mechopt.solvers.logs.replay import order_statistics
from mechopt.solvers.logs.tally import Tally

_NEGLIGIBLE = 0.02


def ranks(lots: Lots) -> Floats:
    """Each bid's rank among all, from -1/2 to 1/2."""
    _, position, counts = np.unique(lots.bids, return_inverse=True, return_counts=True)
    return np.asarray(((np.cumsum(counts) - counts / 2) / len(position) - 0.5)[position])


def rivals_known(log: BidLog) -> bool:
    """Whether bidders knew how many would bid, if the log does not say.

    They cannot have where a reserve kept some out, of which lone bids are the sign. Otherwise they did if their bids
    differ with that number beyond chance. A bidder who knows of no rival offers the reserve, or next to nothing.
    """
    lots = log.lots
    if log.rivals is not None:
        return log.rivals == "known"
    if log.has_reserves and (lots.top > lots.floor)[lots.size == 1].any():
        return False
    if lots.size.min() == lots.size.max():
        return True
    terms = np.bincount(lots.owner, ranks(lots)) * (1 / lots.size - len(lots) / len(lots.bids))
    return bool(abs(terms.sum()) > 3 * np.sqrt(terms @ terms))


def sealed_bids_alike(markets: Iterable[Tally]) -> bool:
    """Whether two bids in one auction are no more correlated in rank than independent values allow."""
    products = []
    for market in markets:
        lots, rank = market.lots, ranks(market.lots)
        pairs = np.bincount(lots.owner, rank) ** 2 - np.bincount(lots.owner, rank**2)
        products.append((pairs / lots.size / np.maximum(lots.size - 1, 1))[lots.size > 1])
    # Ranks have a variance of 1/12.
    return not _clearly_above(12 * np.concatenate(products))


def open_bids_alike(tally: Tally) -> bool:
    """Whether third bids are no closer to second bids than independent values would put them.

    Given the second value s, the third t is the highest of n - 2 draws under it, so (F(t) / F(s))^(n - 2) is uniform.
    Ties, and bids that fall short of values, only lower it.
    """
    closeness = [np.empty(0)]
    for contested in (rest for floor in tally.by_floor() for rest in floor.lone_and_contested()[1]):
        for lots in (group.lots for group in contested.by_size()):
            (shares, second, _), ranked = order_statistics(lots.size), np.sort(lots.second)
            upper = np.interp(np.searchsorted(ranked, lots.second, side="right") / len(lots), second, shares)
            lower = np.interp(np.searchsorted(ranked, lots.third()) / len(lots), second, shares)
            closeness.append(((lower / upper) ** (lots.size - 2))[lots.size > 2])
    return not _clearly_above(2 * np.concatenate(closeness) - 1)


def _clearly_above(terms: Floats) -> bool:
    """Whether their mean is not negligible, and is above zero by three standard errors."""
    return bool(terms.sum() > max(_NEGLIGIBLE * len(terms), 3 * np.sqrt(terms @ terms)))
