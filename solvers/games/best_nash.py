"""The best Nash equilibrium of two players, as a mixed-integer program."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import SolverError, TooLargeError
from mechopt.formulations.games.programs import nash_program
from mechopt.formulations.games.stage import Game, Mixed
from mechopt.formulations.models.blocks import Program
from mechopt.solvers.base import Deadline
from mechopt.solvers.exact.highs import Session
from mechopt.solvers.games.equilibria import Equilibria
from mechopt.solvers.games.extreme import extreme_equilibria
from mechopt.solvers.games.integers import standardised
from mechopt.solvers.games.linear import TOLERANCE, distribution, resolvable
from mechopt.solvers.games.pure import pure_equilibria, undominated


@dataclass(frozen=True, eq=False)
class NashOptimum:
    """The best equilibrium found. If time ran out it is not `proven` best, and there may be none."""

    equilibria: Equilibria
    proven: bool
    method: str


@dataclass(frozen=True, kw_only=True)
class BestNash:
    """The equilibrium with the highest sum of payoffs times `weights`, which may be negative."""

    weights: Sequence[float] | None = None
    time_limit: float | None = None

    def solve(self, game: Game) -> NashOptimum:
        deadline, weights = Deadline(self.time_limit), game.weights(self.weights)
        kept = undominated(game, deadline)
        payoffs, units = standardised(game.restricted(kept))
        reduced, worth = Game(payoffs), weights * units
        program = nash_program(payoffs, worth / (np.abs(worth).max() or 1.0))
        if all(map(resolvable, payoffs)):
            with suppress(SolverError):
                found, proven = _branch(reduced, program, deadline)
                if len(pure := pure_equilibria(reduced)):
                    found.insert(0, reduced.mixed(pure[(worth @ payoffs[:, *pure.T]).argmax()]))
                spread: list[Any] = [tuple(map(np.bincount, kept, each, game.shape)) for each in found]
                return _best(game, weights, spread, proven, "a mixed-integer program")
        try:
            listed = extreme_equilibria(game, time_limit=deadline.left)
        except TooLargeError as error:
            raise SolverError(f"the payoffs span too many orders of magnitude for HiGHS, and {error}") from None
        best = [listed[int((listed.payoffs @ weights).argmax())].strategies] if len(listed) else []
        return _best(game, weights, best, listed.complete, "enumeration, as the payoffs are too uneven for HiGHS")


def _branch(game: Game, program: Program, deadline: Deadline) -> tuple[list[Mixed], bool]:
    run = Session(program).run(deadline)
    if run.point is None:
        return [], False
    # With the supports fixed, what is left is an LP, whose vertex is free of the integers' tolerance.
    *continuous, support = program.columns
    used = np.rint(run.point[-len(support) :])
    fixed = replace(program, columns=(*continuous, replace(support, lower=used, upper=used, integer=False)))
    point = Session(fixed).run(Deadline(None)).point
    assert point is not None
    strategies = tuple(map(distribution, np.split(point[: len(used)] * used, game.shape[:1])))
    if (game.regrets(strategies) > TOLERANCE / 100).any():
        raise SolverError("HiGHS returned strategies that are no equilibrium")
    return [strategies], run.finished


def _best(game: Game, weights: Floats, found: Sequence[Mixed], proven: bool, method: str) -> NashOptimum:
    best = sorted(found, key=lambda strategies: -float(game.expected(strategies) @ weights))[:1]
    strategies = tuple(
        np.reshape([each[player] for each in best], (-1, size)) for player, size in enumerate(game.shape)
    )
    return NashOptimum(Equilibria(strategies, np.reshape(list(map(game.expected, best)), (-1, 2))), proven, method)
