"""What a double auction's solvers return, and its accounts."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.markets.double_auction import DoubleAuction

Status = Literal["optimal", "approximate", "converged", "not_converged", "time_limit"]


@dataclass(frozen=True)
class Trade:
    """Quantities and unit prices are (buyers, sellers). Prices are NaN for pairs that do not trade.

    `history` has an entry per round under each name. `ceiling` is a proven bound on welfare, where one is known.
    """

    quantities: Floats
    buyer_prices: Floats
    seller_prices: Floats
    capacity_prices: Floats
    status: Status
    method: str
    ceiling: float | None = None
    history: dict[str, Floats] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in ("buyer_prices", "seller_prices"):
            object.__setattr__(self, name, np.where(self.quantities > 0, getattr(self, name), np.nan))


@dataclass(frozen=True)
class Accounts:
    """Who pays and gains what. Surpluses come from the market's own functions, never from a solver."""

    welfare: float
    buyer_payments: Floats
    seller_receipts: Floats
    buyer_surpluses: Floats
    seller_surpluses: Floats
    broker_surplus: float
    max_ir_violation: float
    max_limit_violation: float


def accounts(market: DoubleAuction, trade: Trade) -> Accounts:
    q, limits = trade.quantities, market.limits
    paid, received = np.nansum(q * trade.buyer_prices, axis=1), np.nansum(q * trade.seller_prices, axis=0)
    utilities, costs, nothing = market.buyers.values(q), market.sellers.values(q), np.zeros(market.shape)
    # Staying out is worth U(0) to a buyer and -C(0) to a seller.
    losses = np.concatenate(
        [market.buyers.values(nothing) - (utilities - paid), costs - received - market.sellers.values(nothing)]
    )
    excesses = (limits.lower - q, q - limits.upper, q.sum(axis=0) - limits.capacity)
    return Accounts(
        welfare=float(utilities.sum() - costs.sum()),
        buyer_payments=paid,
        seller_receipts=received,
        buyer_surpluses=utilities - paid,
        seller_surpluses=received - costs,
        broker_surplus=float(paid.sum() - received.sum()),
        max_ir_violation=float(np.fmax(losses, 0).max()),
        max_limit_violation=max(float(excess.max(initial=0)) for excess in excesses),
    )
