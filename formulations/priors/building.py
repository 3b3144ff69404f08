"""Priors from scipy.stats, from mixtures, and from cutting another prior into levels."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import InputError, TooLargeError, require_count
from mechopt.formulations.priors.continuous import Continuous, tabulate, uniform
from mechopt.formulations.priors.finite import Finite, checked_probabilities
from mechopt.formulations.priors.finite import Prior as Prior

MAX_LEVELS = 1_000_000


def as_prior(distribution: Any) -> Prior:
    """One of our priors, from itself or from a scipy.stats distribution with its parameters given."""
    if isinstance(distribution, Prior):
        return distribution
    family = getattr(distribution, "dist", distribution)
    inverse_survival = getattr(distribution, "isf", None) or getattr(distribution, "iccdf", None)
    if inverse_survival is None:
        raise InputError(f"expected a prior or a scipy.stats distribution, not {type(distribution).__name__}")
    try:
        low, high = (float(end) for end in distribution.support())
    except TypeError:
        raise InputError("a scipy.stats distribution needs each of its parameters, as one number") from None
    if np.isnan(low):
        raise InputError("the distribution's parameters are outside their valid range")
    if hasattr(family, "xk"):
        return Finite(family.xk + (low - family.xk.min()), family.pk)
    # SciPy's newer classes have both a pmf and a pdf. The older ones may search for a median without end.
    if hasattr(distribution, "pmf") and (not hasattr(distribution, "pdf") or distribution.pmf(distribution.median())):
        return _on_integers(distribution, inverse_survival, low, high)
    if getattr(family, "name", "") == "uniform" and low >= 0:
        return uniform(low, high)
    return tabulate(inverse_survival, bounded=bool(np.isfinite(high)))


def _on_integers(distribution: Any, inverse_survival: Any, low: float, high: float) -> Finite:
    if not np.isfinite(high):
        # Checked first, since the quantile of a heavy discrete tail is a search that may not end.
        survival = getattr(distribution, "sf", None) or distribution.ccdf
        high = float(inverse_survival(1e-12)) if survival(max(low, 0) + MAX_LEVELS) < 1e-12 else np.inf
    if not high - low <= MAX_LEVELS:
        raise TooLargeError(f"a discrete distribution may have at most {MAX_LEVELS:,} values")
    points = np.arange(low, high + 1)
    return Finite(points, weights=distribution.pmf(points))


def mixture(components: Sequence[Any], weights: ArrayLike | None = None) -> Prior:
    """Draw from one of `components`, chosen with probability proportional to its weight."""
    if not components:
        raise InputError("a mixture needs at least one component")
    shares = checked_probabilities(len(components), None, weights)
    parts = [(as_prior(component), share) for component, share in zip(components, shares, strict=True) if share > 0]
    finite = [(part, share) for part, share in parts if isinstance(part, Finite)]
    shapes = {part.support.shape[1:] if isinstance(part, Finite) else () for part, _ in parts}
    if len(shapes) > 1:
        raise InputError("the components of a mixture must describe the same number of values")
    observations = min((part.observations for part, _ in parts if part.observations), default=0)
    sampled_parts = tuple((part, float(share)) for part, share in parts) if observations else ()
    if len(finite) == len(parts):
        return Finite(
            np.concatenate([part.support for part, _ in finite]),
            weights=np.concatenate([share * part.probabilities for part, share in finite]),
            binned=any(part.binned for part, _ in finite),
            observations=observations,
            parts=sampled_parts,
        )
    values = np.unique(np.concatenate([_survival_curve(part)[0] for part, _ in parts]))
    tails = np.sum([share * _survival_on_both_sides(part, values) for part, share in parts], axis=0)
    tails, values = np.minimum.accumulate(tails)[::-1], np.repeat(values, 2)[::-1]
    table = tabulate(
        lambda tail: np.interp(tail * tails[-1], tails, values),
        bounded=all(np.isfinite(part.highest) for part, _ in parts),
    )
    return replace(table, observations=observations, parts=sampled_parts)


def _survival_curve(prior: Prior) -> tuple[Floats, Floats]:
    if isinstance(prior, Continuous):
        return prior.values, prior.tails
    return np.repeat(prior.support, 2), np.append(np.repeat(prior.tails, 2)[1:], 0.0)


def _survival_on_both_sides(prior: Prior, points: Floats) -> Floats:
    """P(value >= v) and P(value > v), in turn, for each point v."""
    values, tails = _survival_curve(prior)
    at_least = np.interp(-points, -values[::-1], tails[::-1], left=0.0, right=1.0)
    above = np.interp(points, values, tails, left=1.0, right=0.0)
    return np.column_stack([at_least, above]).ravel()


def levels(distribution: Any, count: int) -> Finite:
    """Cut a prior into `count` bins of equal probability, each standing at its lowest value.

    A joint prior is cut along each coordinate, and keeps its dependence.
    """
    require_count("levels", count, MAX_LEVELS)
    prior = as_prior(distribution)
    tails = 1 - np.arange(count) / count
    if isinstance(prior, Continuous):
        return Finite(prior.at_tail(tails), observations=prior.observations, binned=True)
    tails -= 1e-10  # A bin that starts exactly at a point starts with that point, whatever the rounding.
    if prior.support.ndim == 1:
        return Finite(prior.at_tail(tails), observations=prior.observations, binned=True)
    columns = prior.support.reshape(len(prior), -1).T.copy()
    for column in columns:
        edges = prior.mapped(column).at_tail(tails)
        column[:] = edges[np.maximum(np.searchsorted(edges, column, side="right") - 1, 0)]
    points = columns.T.reshape(prior.support.shape)
    return Finite(points, weights=prior.probabilities, observations=prior.observations, binned=True)
