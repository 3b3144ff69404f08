"""Where a double auction has several optima or several sets of prices, the one that every solver reports."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mechopt.formulations.errors import NotApplicableError
from mechopt.formulations.markets.double_auction import DoubleAuction
from mechopt.formulations.markets.traders import LogUtility
from mechopt.solvers.markets.trade import Trade

_ON_BOUND = 1e-11  # As a share of a seller's sales.


def settled(market: DoubleAuction, trade: Trade) -> Trade:
    """A buyer who wants nothing takes only its floor, and a capacity's price is what one more unit adds.

    Pairs that do not trade have no price. Nor has a capacity of zero, for which nobody bids.
    """
    limits = market.limits
    if isinstance(buyers := market.buyers, LogUtility) and (sated := buyers.intention * buyers.sensitivity == 0).any():
        trade = replace(trade, quantities=np.where(sated[:, None], limits.lower, trade.quantities))
    if not trade.stopped and (trade.capacity_prices > 0).any():
        with suppress(NotApplicableError):  # With no gradient, the duals are all that is known.
            trade = _at_least_rents(market, trade)
    trading = trade.quantities > 0
    return replace(
        trade,
        buyer_prices=np.where(trading, trade.buyer_prices, np.nan),
        seller_prices=np.where(trading, trade.seller_prices, np.nan),
        capacity_prices=np.where(limits.capacity > 0, trade.capacity_prices, np.nan),
    )


def _at_least_rents(market: DoubleAuction, trade: Trade) -> Trade:
    """A pair that is free to move either way fixes its seller's rent. With none, any rent from the best use up fits."""
    q, limits = trade.quantities, market.limits
    margin = _ON_BOUND * q.sum(axis=0)
    may_grow = q < limits.upper - margin
    inside = may_grow & (q > limits.lower + margin)
    loose = (trade.capacity_prices > 0) & ~inside.any(axis=0)
    if not loose.any():
        return trade
    gains = market.buyers.marginals(q) - market.sellers.marginals(q)
    best_use = gains.max(axis=0, where=may_grow, initial=0.0)
    return replace(trade, capacity_prices=np.where(loose, best_use, trade.capacity_prices))
