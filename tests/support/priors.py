"""Awkward priors, each with a way to draw from it that owes nothing to mechopt's tables."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

import mechopt as mo


@dataclass
class Mixed:
    components: list
    weights: np.ndarray

    @property
    def prior(self):
        parts = [mo.Finite([part]) if np.isscalar(part) else part for part in self.components]
        return mo.mixture(parts, self.weights)

    def draw(self, uniforms):
        """Each component takes its own stretch of [0, 1], so evenly spread uniforms give evenly spread values."""
        edges = np.append(0, np.cumsum(self.weights)) / self.weights.sum()
        chosen = np.searchsorted(edges[1:-1], uniforms, side="right")
        values = np.empty(uniforms.shape)
        for position, part in enumerate(self.components):
            within = (uniforms[chosen == position] - edges[position]) / (edges[position + 1] - edges[position])
            values[chosen == position] = part if np.isscalar(part) else np.maximum(part.ppf(within), 0)
        return values


def awkward(rng):
    """Atoms, gaps, overlaps, mass at zero and long tails, in any unit."""
    unit = 10.0 ** rng.integers(-3, 4)

    def place():
        return float(rng.integers(0, 12)) * unit

    tails = [
        lambda: stats.lognorm(1.2, place(), unit),
        lambda: stats.pareto(2.5, scale=place() + unit),
        lambda: stats.norm(place() / 4, 2 * unit),
        lambda: stats.expon(place(), unit),
    ]
    components = [place() for _ in range(rng.integers(1, 4))]
    components += [stats.uniform(place(), rng.choice([0.1, 1, 5]) * unit) for _ in range(rng.integers(1, 3))]
    components += [tails[rng.integers(len(tails))]() for _ in range(rng.integers(2))]
    return Mixed(components, rng.integers(1, 10, len(components)).astype(float))


def simulated(mechanism, mixtures, items, costs=0.0, count=1 << 12, replicates=12):
    """The mean and standard error of revenue and of welfare, for a bidder drawn from each of `mixtures`."""
    figures = []
    for seed in range(replicates):
        uniforms = stats.qmc.Sobol(len(mixtures) * items, rng=seed).random(count).reshape(count, -1, items)
        values = np.stack([mixed.draw(uniforms[:, i]) for i, mixed in enumerate(mixtures)], 1)
        allocation, payments = mechanism(values)
        spent = (allocation * costs).sum((1, 2))
        figures.append([(payments.sum(1) - spent).mean(), ((allocation * values).sum((1, 2)) - spent).mean()])
    return np.mean(figures, 0), np.std(figures, 0, ddof=1) / np.sqrt(replicates)
