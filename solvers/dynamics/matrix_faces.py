"""The rest points of a matrix game on one face, where equal payoffs are linear equations."""

import numpy as np

from mechopt.formulations.arrays import Bools, Floats
from mechopt.formulations.populations.matrix import MatrixGame

_ZERO = 1e-12


def solve_face(game: MatrixGame, used: Bools) -> tuple[Floats | None, bool]:
    """A rest point that uses exactly these strategies, if there is one, and whether it is the only one.

    Of a continuum, the point returned is a Nash equilibrium if any is.
    """
    shares, isolated = np.zeros(used.shape), True
    for population, matrix in enumerate(game.matrices):
        # The shares of those whom a population meets are what make it indifferent.
        own, met = used[population, : len(matrix)], np.flatnonzero(used[-1 - population])
        columns = matrix[:, met]
        leads = columns - columns[own][0]
        leads[np.abs(leads) <= 4e-16 * np.abs(columns)] = 0  # 0.1 + 0.2 ties with 0.3.
        leads /= np.maximum(np.abs(leads).max(axis=1, keepdims=True), 1e-300)
        equations = np.vstack([np.ones(len(met)), leads[own][1:]])
        wanted = np.eye(len(equations))[0]
        mix, _, rank, _ = np.linalg.lstsq(equations, wanted, rcond=_ZERO)
        if np.abs(equations @ mix - wanted).max() > _ZERO * np.abs(mix).max():
            return None, True
        if rank < len(met):
            isolated, mix = False, _innermost(equations, leads[~own])
        if mix.min() <= _ZERO:
            return None, True
        shares[-1 - population, met] = mix / mix.sum()
    return shares, isolated


def _innermost(equations: Floats, outsiders: Floats) -> Floats:
    """The solution whose least share is greatest, with no outsider ahead if that can be had. Zeros if there is none."""
    from scipy.optimize import linprog

    def with_floor(matrix: Floats) -> Floats:
        """Each share is a floor that all have in common, plus its own excess."""
        return np.column_stack([matrix, matrix.sum(axis=1)])

    count, wanted = equations.shape[1], np.eye(len(equations))[0]
    for behind in (outsiders, outsiders[:0]):
        best = linprog(-np.eye(count + 1)[-1], with_floor(behind), np.zeros(len(behind)), with_floor(equations), wanted)
        if best.x is not None and best.x[-1] > 1e-9:
            return np.asarray(best.x[:-1] + best.x[-1])
    return np.zeros(count)
