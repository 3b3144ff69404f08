"""What bidders gain from the best lies found."""

from dataclasses import dataclass

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.solvers.audit.witness import Witness

_SHOWN = 4096


@dataclass(frozen=True)
class Regret:
    """The gain of one bidder from its best lie: the mean, the 99th percentile and the worst.

    `rate` is the share of bidders who gain more than the tolerance. `revenue_change` is what happens to revenue if
    all tell their best lies at once. `values` and `gains` are a sample of bidders, for plots.
    """

    mean: float
    se: float
    tail: float
    worst: float
    rate: float
    revenue_change: float
    revenue_change_se: float
    profiles: int
    witness: Witness | None
    values: Floats
    gains: Floats

    @classmethod
    def of(
        cls,
        gains: Floats,
        weights: Floats,
        tolerance: float,
        *,
        exact: bool,
        worst: Witness | None,
        revenue_changes: Floats,
        shown: tuple[Floats, Floats],
    ) -> "Regret":
        """From `gains` (profiles, bidders) and `revenue_changes` (profiles,) at profiles of the given weights."""
        weights = weights / weights.sum()
        per_profile = gains.mean(1)
        rows, bidders = np.nonzero(gains > tolerance)
        serious, masses = gains[rows, bidders], weights[rows] / gains.shape[1]
        order = np.argsort(-serious)
        top = np.searchsorted(np.cumsum(masses[order]), 0.01)

        def error(samples: Floats) -> float:
            return 0.0 if exact or len(samples) < 2 else float(samples.std(ddof=1) / np.sqrt(len(samples)))

        witness = worst if worst is not None and worst.amount > tolerance else None
        values, shown_gains = shown
        every = -(-len(values) // _SHOWN)
        return cls(
            mean=max(0.0, float(weights @ per_profile)),
            se=error(per_profile),
            tail=float(serious[order[top]]) if top < len(order) else 0.0,
            worst=max(0.0, worst.amount) if worst else 0.0,
            rate=float(masses.sum()),
            revenue_change=float(weights @ revenue_changes),
            revenue_change_se=error(revenue_changes),
            profiles=len(gains),
            witness=witness,
            values=values[::every].copy(),
            gains=shown_gains[::every].copy(),
        )
