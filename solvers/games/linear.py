"""Correlated equilibria and minmax values, by linear programming.

HiGHS's tolerances are relative to the largest payoff, which can hide all the others. So we check that its answer is
feasible and optimal, and where payoffs are uneven we hold each term to its own size. If that fails, we solve again in
whole numbers.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import SolverError
from mechopt.formulations.games.numbers import cancelled
from mechopt.formulations.games.programs import correlated_program, minmax_program, obedience_terms
from mechopt.formulations.games.stage import Game, own_first
from mechopt.formulations.models.blocks import Program
from mechopt.solvers.base import Deadline
from mechopt.solvers.exact.highs import Session
from mechopt.solvers.games.integers import standardised, whole
from mechopt.solvers.games.pivoting import require_pivotable, simplex
from mechopt.solvers.games.pure import undominated

TOLERANCE = 1e-8


@dataclass(frozen=True, eq=False)
class CorrelatedEquilibrium:
    """`probabilities` has an axis for each player's action."""

    probabilities: Floats
    payoffs: Floats


@dataclass(frozen=True, eq=False)
class Minmax:
    """The others, acting together, hold a player to `value` with `punishment`, a lottery over their actions.

    The player's mixture `guarantee` makes sure of that much.
    """

    value: float
    guarantee: Floats
    punishment: Floats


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
        program = correlated_program(payoffs, weights * units)
        answer = _run(program, deadline)
        if answer is None or not _optimal_lottery(program, *answer, float(all(map(resolvable, payoffs)))):
            answer = None if deadline.passed else _exact_lottery(reduced, program.objective, deadline)
        if answer is None:
            return None
        probabilities = np.zeros(game.shape)
        probabilities[np.ix_(*kept)] = distribution(answer[0]).reshape(reduced.shape)
        table, lottery = game.payoffs.reshape(len(weights), -1), probabilities.ravel()
        return CorrelatedEquilibrium(probabilities, cancelled(table @ lottery, np.abs(table) @ lottery))


def minmax(game: Game, *, time_limit: float | None = None) -> list[Minmax] | None:
    """Each player's minmax value in mixed actions, or None if time runs out.

    With three or more players the punishers may correlate, so independent ones might not reach it.
    """
    deadline, (payoffs, _), results = Deadline(time_limit), standardised(game), []
    for player, table in enumerate(game.payoffs):
        own = own_first(table, player)
        row, column = own.min(axis=1).argmax(), own.max(axis=0).argmin()
        if own[row].min() == own[:, column].max():
            guarantee, punishment = 1.0 * (np.arange(len(own)) == row), 1.0 * (np.arange(own.shape[1]) == column)
        elif (mixtures := _saddle(payoffs, player, deadline)) is None:
            return None
        else:
            guarantee, punishment = mixtures
        others = game.shape[:player] + game.shape[player + 1 :]
        value = cancelled(guarantee @ own @ punishment, guarantee @ np.abs(own) @ punishment)
        results.append(Minmax(float(value), guarantee, punishment.reshape(others)))
    return results


def distribution(weights: Floats) -> Floats:
    """A solver's probabilities, less any that are negative."""
    kept = np.maximum(weights, 0.0)
    return np.asarray(kept / (kept.sum() or 1.0))


def resolvable(own: Floats) -> bool:
    """Whether a typical step between a player's payoffs is well above a solver's tolerance on their whole range."""
    steps = np.diff(np.unique(own))
    return not len(steps) or bool(np.quantile(steps, 0.25, method="lower") > 1e-4 * steps.mean())


def _run(program: Program, deadline: Deadline) -> tuple[Floats, Floats] | None:
    """The optimum and its multipliers, without their rounding noise, or None if HiGHS has none to give."""
    try:
        run = Session(program).run(deadline)
    except SolverError:
        return None
    if not run.finished or run.point is None or run.multipliers is None:
        return None
    point, multipliers = (
        np.where(abs(each) > 1e-13 * abs(each).max(), each, 0) for each in (run.point, run.multipliers)
    )
    return point, multipliers


def _optimal_lottery(program: Program, point: Floats, multipliers: Floats, floor: float) -> bool:
    """Errors are set against their own terms, plus `floor` times the largest that a term could be."""
    lottery = distribution(point)
    surplus = program.objective - program.objective @ lottery
    size = np.abs(surplus) + np.abs(program.objective) @ lottery + floor * np.ptp(program.objective)
    for rows in program.rows[1:]:
        if (rows.matrix @ lottery < -TOLERANCE * (abs(rows.matrix) @ lottery + floor)).any():
            return False
        prices = np.abs(multipliers[1:])
        surplus, size = surplus + prices @ rows.matrix, size + prices @ abs(rows.matrix)
    return bool((surplus <= TOLERANCE * size).all())


def _exact_lottery(game: Game, objective: Floats, deadline: Deadline) -> tuple[Floats, Floats] | None:
    labels, rows, profiles, obeying, disobeying = obedience_terms(np.stack([whole(own) for own in game.payoffs]))
    require_pivotable(len(labels), len(objective))
    matrix, limits = np.zeros((len(labels) + 1, len(objective)), dtype=object), np.zeros(len(labels) + 1, dtype=object)
    # With every profile worth something, probabilities that add up to at most 1 add up to exactly 1.
    matrix[rows, profiles], matrix[-1], limits[-1] = disobeying - obeying, 1, 1
    return simplex(whole(objective) + 1, matrix, limits, deadline)


def _saddle(payoffs: Floats, player: int, deadline: Deadline) -> tuple[Floats, Floats] | None:
    own = own_first(payoffs[player], player)
    if (answer := _run(minmax_program(payoffs, [player]), deadline)) is not None:
        guarantee, punishment = distribution(answer[0][: len(own)]), distribution(np.abs(answer[1][2:]))
        if guarantee.any() and punishment.any():
            gaps = own - guarantee @ own @ punishment
            sizes = np.abs(gaps) + resolvable(own)
            secured = guarantee @ gaps >= -TOLERANCE * (guarantee @ sizes)
            if secured.all() and (gaps @ punishment <= TOLERANCE * (sizes @ punishment)).all():
                return guarantee, punishment
    require_pivotable(*own.shape)
    exact = simplex(np.ones(own.shape[1], dtype=object), whole(own) + 1, np.ones(len(own), dtype=object), deadline)
    return None if exact is None else (exact[1], exact[0])
