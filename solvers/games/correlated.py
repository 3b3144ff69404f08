"""The best correlated equilibrium: by HiGHS if its answer proves feasible and optimal, or else in whole numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.games.numbers import cancelled
from mechopt.formulations.games.stage import Game, obedience_terms
from mechopt.solvers.base import Deadline
from mechopt.solvers.games.checked import TINY_PROFILES, TOLERANCE, denoised, distribution, optimum, resolvable
from mechopt.solvers.games.integers import standardised, whole
from mechopt.solvers.games.pivoting import require_pivotable, simplex
from mechopt.solvers.games.pure import undominated


@dataclass(frozen=True, eq=False)
class CorrelatedEquilibrium:
    """`probabilities` has an axis for each player's action."""

    probabilities: Floats
    payoffs: Floats


@dataclass(frozen=True, kw_only=True)
class BestCorrelated:
    """The correlated equilibrium with the highest sum of payoffs times `weights`, which may be negative."""

    weights: Sequence[float] | None = None
    time_limit: float | None = None

    def solve(self, game: Game) -> CorrelatedEquilibrium | None:
        """None if time runs out."""
        deadline, weights = Deadline(self.time_limit), game.weights(self.weights)
        kept = undominated(game, deadline)
        reduced = game.restricted(kept)
        payoffs, units = standardised(reduced)
        worth = weights * units
        lottery = None if payoffs[0].size <= TINY_PROFILES else _rounded_lottery(payoffs, worth, deadline)
        if lottery is None:
            lottery = _exact_lottery(reduced, worth @ payoffs.reshape(len(worth), -1), deadline)
        if lottery is None:
            return None
        probabilities = np.zeros(game.shape)
        probabilities[np.ix_(*kept)] = lottery.reshape(reduced.shape)
        table = reduced.payoffs.reshape(len(weights), -1)
        return CorrelatedEquilibrium(probabilities, cancelled(table @ lottery, np.abs(table) @ lottery))


def _rounded_lottery(payoffs: Floats, weights: Floats, deadline: Deadline) -> Floats | None:
    from mechopt.formulations.games.programs import correlated_program

    program = correlated_program(payoffs, weights)
    if (answer := optimum(program, deadline)) is None:
        return None
    lottery, prices = distribution(answer[0]), np.abs(denoised(answer[1])[1:])
    floor = 1.0 if all(map(resolvable, payoffs)) else 0.0
    surplus = program.objective - program.objective @ lottery
    size = np.abs(surplus) + np.abs(program.objective) @ lottery + floor * np.ptp(program.objective)
    obedience = program.rows[1].matrix
    feasible = obedience @ lottery >= -TOLERANCE * (abs(obedience) @ lottery + floor)
    optimal = surplus + prices @ obedience <= TOLERANCE * (size + prices @ abs(obedience))
    return lottery if feasible.all() and optimal.all() else None


def _exact_lottery(game: Game, objective: Floats, deadline: Deadline) -> Floats | None:
    if deadline.passed:
        return None
    require_pivotable(sum(count * (count - 1) for count in game.shape), len(objective))
    labels, rows, profiles, obeying, disobeying = obedience_terms(np.stack([whole(own) for own in game.payoffs]))
    matrix, limits = np.zeros((len(labels) + 1, len(objective)), dtype=object), np.zeros(len(labels) + 1, dtype=object)
    # With every profile worth something, probabilities that add up to at most 1 add up to exactly 1.
    matrix[rows, profiles], matrix[-1], limits[-1] = disobeying - obeying, 1, 1
    answer = simplex(whole(objective) + 1, matrix, limits, deadline)
    return None if answer is None else answer[0]
