"""VCG with reserves, for bidders who want one item each."""

from dataclasses import dataclass

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.mechanisms.base import Mechanism


def best_matching(gains: Floats) -> Floats:
    """For each of `gains` (auctions, bidders, items), the matching of highest total, as zeros and ones."""
    # Where all who want an item want different ones, each has its favourite.
    matching: Floats = ((gains.argmax(2)[..., None] == np.arange(gains.shape[2])) & (gains >= 0)).astype(float)
    contested = np.flatnonzero((np.einsum("aij->aj", matching) > 1).any(1))
    if len(contested):
        from scipy.optimize import linear_sum_assignment

        pairs = np.array([linear_sum_assignment(costs) for costs in np.minimum(-gains[contested], 0)])
        matching[contested] = 0.0
        matching[contested[:, None], pairs[:, 0], pairs[:, 1]] = 1.0
    return matching * (gains >= 0)


@dataclass(frozen=True, eq=False, repr=False)
class AssignmentAuction(Mechanism):
    """The matching that maximises the sum of bids less `reserves` (bidders, items), with pivot payments.

    A winner pays its reserve plus the item's least market-clearing price, which equals its externality (Leonard 1983).
    """

    reserves: Floats

    def clear(self, bids: Floats, budgets: Floats) -> tuple[Floats, Floats]:
        allocation, gains = best_matching(bids - self.reserves), np.maximum(bids - self.reserves, 0.0)

        # Raise each price until nobody prefers that item to what it holds. Auctions go last, for fast reductions.
        held, gains = (np.ascontiguousarray(part.transpose(1, 2, 0)) for part in (allocation, gains))
        prices = np.zeros(gains.shape[1:])
        for _ in range(min(self.bidders, self.items)):
            utility = (held * (gains - prices)).sum(1, keepdims=True)
            prices, before = np.maximum(prices, (gains - utility).max(0)), prices
            if (prices - before <= 1e-15 * gains.max()).all():
                break
        return allocation, (allocation * np.minimum(prices.T[:, None] + self.reserves, bids)).sum(2)
