"""Which starts lead where."""

from dataclasses import dataclass

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.solvers.dynamics.replicator import Evolution

_SAME_END = 1e-3


@dataclass(frozen=True)
class Basins:
    """`attractors` (count, populations, strategies) come in order of the `fractions` of starts that reach them.

    `reached` has each start's attractor, or -1 if it did not settle. For uniform starts a fraction estimates the
    volume of a basin, with standard error `fractions_se`.
    """

    evolution: Evolution
    attractors: Floats
    reached: Ints
    fractions: Floats
    fractions_se: Floats


def basins_of(evolution: Evolution) -> Basins:
    """Group the starts whose ends agree to 0.001 in every share."""
    leader = np.full(len(evolution.shares), -1)
    waiting = np.flatnonzero(np.isin(evolution.status, ["converged", "stuck"]))
    while len(waiting):
        same = np.abs(evolution.shares[waiting] - evolution.shares[waiting[0]]).max(axis=(1, 2)) <= _SAME_END
        leader[waiting[same]], waiting = waiting[0], waiting[~same]
    leaders, counts = np.unique(leader[leader >= 0], return_counts=True)
    order, rank = np.argsort(-counts, kind="stable"), np.full(len(leader) + 1, -1)
    rank[leaders[order]] = np.arange(len(order))
    fractions = counts[order] / len(leader)
    errors = np.sqrt(fractions * (1 - fractions) / len(leader))
    return Basins(evolution, evolution.shares[leaders[order]], rank[leader], fractions, errors)
