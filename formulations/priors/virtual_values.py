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
    points, drops = [np.array([cost])], [np.zeros(1)]
    for values, masses, count in draws:
        tails = np.minimum(np.cumsum(masses[::-1])[::-1], 1.0)
        log_below = count * np.log(np.maximum(1 - tails, 1e-300))
        small = tails < 0.5
        log_below[small] = count * np.log1p(-tails[small])
        points.append(values[values > cost])
        drops.append(-np.diff(log_below, append=0.0)[values > cost])
    # Going down from the highest value, each one passed lowers the chance that all draws are below.
    grid = np.concatenate(points)
    order = np.argsort(-grid, kind="stable")
    log_all_below = np.cumsum(np.concatenate(drops)[order])
    return float(np.diff(grid[order]) @ np.expm1(log_all_below[:-1]))


def myerson_revenue(priors: Iterable[Prior], cost: float) -> float:
    """The optimal revenue from one item and independent bidders: the expected ironed virtual surplus."""
    tables = [(ironed_virtual_values(prior), count) for prior, count in Counter(priors).items()]
    return expected_surplus(((virtual, masses, count) for (_, masses, virtual), count in tables), cost)
