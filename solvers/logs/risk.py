"""How averse to risk first-price bidders are, from how their bids rise with their number.

With utility x^(1 - a), the bid at rank u among n stands for the value b(u) + (1 - a) u b'(u) / (n - 1), which must not
depend on n (Guerre, Perrigne and Vuong, 2009). Averaged over ranks with a weight w that ends at zero, both terms are
weighted means of the bids, so nothing is smoothed. Then 1 - a is the slope of one on the other across the numbers n.
"""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from mechopt.formulations.arrays import Floats
from mechopt.formulations.logs.problem import MAX_RISK_AVERSION
from mechopt.solvers.logs.first_price import markets
from mechopt.solvers.logs.shading import distribution
from mechopt.solvers.logs.tally import Tally, ratio

USUAL_AVERSION = 0.5

_CLEAR = 2.5  # Standard errors.
_LARGEST_ERROR = 0.4
_MOST_PLAUSIBLE = 0.75
_RANK = Polynomial([0, 1])
_WEIGHT = _RANK**3 * (1 - _RANK)  # High bids respond most to the number of rivals.


class Aversion(NamedTuple):
    """The relative risk aversion that is `taken`, and another that is `possible`: one number, or one a resample."""

    basis: Literal["stated", "measured", "assumed"]
    taken: Floats | float = 0.0
    possible: Floats | None = None

    @property
    def level(self) -> float:
        """What is taken for the whole log."""
        return float(np.ravel(self.taken)[0])


def aversion_of(tally: Tally, stated: float | None, measurable: bool) -> Aversion:
    """Bidders are taken to be neutral unless the bids clearly say otherwise, since a noisy figure costs revenue."""
    if stated is not None:
        return Aversion("stated", stated)
    if not measurable or (measured := _measured(tally)) is None:
        return Aversion("assumed")
    error = measured.std()
    if measured[0] > _CLEAR * error:
        return Aversion("measured", measured.clip(0, MAX_RISK_AVERSION))
    if error > _LARGEST_ERROR:
        return Aversion("assumed")
    return Aversion("measured", possible=(measured - error).clip(0, MAX_RISK_AVERSION))


def masking_aversion(tally: Tally) -> Floats | None:
    """An aversion that would explain why bids hardly rise with their number, unless no plausible one would."""
    measured = _measured(tally)
    if measured is None or measured[0] - 2 * measured.std() > _MOST_PLAUSIBLE:
        return None
    return np.asarray(measured - measured.std()).clip(0, _MOST_PLAUSIBLE)


def _measured(tally: Tally) -> Floats | None:
    """The relative risk aversion in each resample, or None if the number of rivals does not vary."""
    covariance = np.zeros(len(tally.takes))
    variance = np.zeros(len(tally.takes))
    for market in markets(replace(tally, weights=np.ones(len(tally.lots))), by_size=False):
        groups = [group for group in market.by_size() if group.lots.size.min() > 1]
        if len(groups) < 2:
            continue
        bids, shadings = np.stack([_means(group) for group in groups], axis=1)
        counts = np.array([len(group.lots.bids) for group in groups])
        # The slope is taken along the number of rivals, which has no sampling error to flatten it.
        scarcity = np.array([np.mean(1 / (group.lots.size - 1)) for group in groups])
        contrast = counts * (scarcity - np.average(scarcity, weights=counts))
        covariance += contrast @ bids
        variance += contrast @ shadings
    return 1 + ratio(covariance, variance) if variance[0] > 0 else None


def _means(group: Tally) -> Floats:
    """(2, resamples): the weighted means of the bids, and of what risk-neutral bidders would have shaded them by."""
    edges, shares, _ = distribution(group)
    ranks = (shares[:, 1:] + shares[:, :-1]) / 2
    steps = np.diff(edges)
    mass = _WEIGHT.integ()
    bid = edges[-1] * mass(1) - mass(ranks) @ steps
    shading = (_RANK * _WEIGHT)(ranks) @ steps * np.mean(1 / (group.lots.size - 1))
    return np.array([bid, shading])
