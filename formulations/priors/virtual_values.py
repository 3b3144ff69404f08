"""Myerson's virtual values, and expectations of the largest of independent values."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.priors.building import Prior
from mechopt.formulations.priors.finite import Finite


def virtual_values(prior: Prior) -> tuple[Floats, Floats, Floats]:
    """The value, probability and virtual value of each step of a prior.

    The virtual value is the slope of the revenue curve: v_k - (v_{k+1} - v_k) P(V > v_k) / P(V = v_k).
    """
    values, tails = prior.steps()
    above = np.append(tails[1:], 0.0)
    masses = prior.probabilities[prior.probabilities > 0] if isinstance(prior, Finite) else tails - above
    return values, masses, values - np.diff(values, append=values[-1]) * above / masses


def ironed_virtual_values(prior: Prior) -> tuple[Floats, Floats, Floats]:
    """As `virtual_values`, with the slopes of the revenue curve's concave hull (Myerson 1981, section 6)."""
    from scipy.optimize import isotonic_regression

    values, masses, virtual = virtual_values(prior)
    if (np.diff(virtual) >= 0).all():
        return values, masses, virtual
    return values, masses, isotonic_regression(virtual, weights=masses).x


def monopoly_price(prior: Prior, cost: float) -> float:
    """The best price to post to one buyer."""
    values, tails = prior.steps()
    return max(cost, float(values[np.argmax((values - cost) * tails)]))


def expected_surplus(draws: Iterable[tuple[Floats, Floats, int]], cost: float) -> float:
    """E[max(0, largest - cost)] of independent draws, each given as increasing values, masses and a count."""
    draws = list(draws)
    grid = np.unique(np.concatenate([[cost], *(values[values > cost] for values, _, _ in draws)]))
    log_all_below = np.zeros(len(grid))
    for values, masses, count in draws:
        tails = np.minimum(np.append(np.cumsum(masses[::-1])[::-1], 0.0), 1.0)
        with np.errstate(divide="ignore"):
            log_all_below += count * np.log1p(-tails[np.searchsorted(values, grid, side="right")])
    return float(np.diff(grid) @ -np.expm1(log_all_below[:-1]))


def myerson_revenue(priors: Iterable[Prior], cost: float) -> float:
    """The optimal revenue from one item and independent bidders: the expected ironed virtual surplus."""
    tables = [(ironed_virtual_values(prior), count) for prior, count in Counter(priors).items()]
    return expected_surplus(((virtual, masses, count) for (_, masses, virtual), count in tables), cost)
