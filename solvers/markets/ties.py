"""Where a double auction has several optima or several sets of prices, the one that every solver reports."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from mechopt.formulations.arrays import Bools, Floats
from mechopt.formulations.errors import NotApplicableError
from mechopt.formulations.markets.double_auction import DoubleAuction
from mechopt.formulations.markets.traders import LogUtility
from mechopt.solvers.markets.trade import Trade

# As shares of a seller's sales, and of a quantity: how near a bound counts as on it, and how far to look for a kink.
_ON_BOUND = 1e-11
_STEP = 1e-6


def settled(market: DoubleAuction, trade: Trade) -> Trade:
    """A buyer who wants nothing takes only its floor, and a capacity's price is what one more unit adds.

    Pairs that do not trade have no price. Nor has a capacity of zero, for which nobody bids.
    """
    limits = market.limits
    if isinstance(buyers := market.buyers, LogUtility) and (sated := buyers.intention * buyers.sensitivity == 0).any():
        trade = replace(trade, quantities=np.where(sated[:, None], limits.lower, trade.quantities))
    if trade.status not in ("time_limit", "not_converged") and (trade.capacity_prices > 0).any():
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
    if market.built_in is not None:
        loose = (trade.capacity_prices > 0) & ~inside.any(axis=0)
        if not loose.any():
            return trade
        gains = market.buyers.marginals(q) - market.sellers.marginals(q)
        return replace(trade, capacity_prices=np.where(loose, _best_use(gains, may_grow), trade.capacity_prices))
    value_above, value_below = (market.buyers.marginals(q * (1 + step)) for step in (_STEP, -_STEP))
    cost_above, cost_below = (market.sellers.marginals(q * (1 + step)) for step in (_STEP, -_STEP))
    smooth = np.isclose(value_above, value_below, rtol=1e-3, atol=0) & np.isclose(
        cost_above, cost_below, rtol=1e-3, atol=0
    )
    rents = np.fmin(_best_use(value_above - cost_above, may_grow), trade.capacity_prices)
    rents = np.where((inside & smooth).any(axis=0), trade.capacity_prices, rents)
    # At a kink, the two prices close up as the rent falls.
    moved = inside & (rents < trade.capacity_prices)
    received = np.where(moved, (trade.buyer_prices - rents).clip(cost_below, cost_above), trade.seller_prices)
    paid = np.where(moved, received + rents, trade.buyer_prices)
    return replace(trade, buyer_prices=paid, seller_prices=received, capacity_prices=rents)


def _best_use(gains: Floats, may_grow: Bools) -> Floats:
    return np.asarray(gains.max(axis=0, where=may_grow, initial=0.0))
