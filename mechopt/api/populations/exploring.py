"""A game from many starts, and a family of games along one parameter."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.api.populations.cluster_solution import ClusterSolution
from mechopt.api.populations.methods import GameSolver
from mechopt.api.populations.solution import GameSolution
from mechopt.api.populations.solve import solve
from mechopt.api.populations.wording import numbers, shortened
from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import InputError, located, require_count
from mechopt.formulations.populations.game import EvolutionaryGame
from mechopt.report.page import Page, Result
from mechopt.solvers.dynamics.basins import Basins, basins_of
from mechopt.solvers.dynamics.replicator import Replicator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_STARTS = 1_000_000


def basins(game: EvolutionaryGame, starts: int = 1_000, *, seed: int = 0, solver: Replicator | None = None) -> Basins:
    """Where uniformly random starts end."""
    require_count("starts", starts, min(MAX_STARTS, 100_000_000 // game.available.size))
    require_count("seed", seed, least=0)
    return basins_of((solver or Replicator()).run(game, game.random_states(starts, seed)))


@dataclass(frozen=True, repr=False)
class ParameterSweep(Result):
    """A solution for each of the `values`. `outcomes` (values, series) is coverage in cluster games, or else shares."""

    parameter: str
    values: tuple[float, ...]
    solutions: tuple[GameSolution, ...]
    seconds: float

    @property
    def outcomes(self) -> Floats:
        return np.array(
            [s.coverage if isinstance(s, ClusterSolution) else s.shares[s.problem.available] for s in self.solutions]
        )

    @property
    def series(self) -> list[str]:
        game = self.solutions[0].problem
        if self._measure == "coverage" or len(game.populations) == 1:
            return list(game.strategies[0])
        return [
            f"{who}: {name}" for who, names in zip(game.populations, game.strategies, strict=True) for name in names
        ]

    @property
    def _measure(self) -> str:
        return "coverage" if isinstance(self.solutions[0], ClusterSolution) else "share"

    def records(self) -> list[dict[str, Any]]:
        return [
            {self.parameter: value, "status": solution.status, "nash_gap": solution.nash_gap}
            | {f"{self._measure} of {name}": figure for name, figure in zip(self.series, outcome, strict=True)}
            for value, solution, outcome in zip(self.values, self.solutions, self.outcomes.tolist(), strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        return {"status": "finished", "seconds": self.seconds, "rows": self.records()}

    def page(self) -> Page:
        parts = zip(self.values, self.solutions, self.outcomes, strict=True)
        rows = [[f"{value:g}", numbers(outcome), s.status, f"{s.nash_gap:.2g}"] for value, s, outcome in parts]
        header, game = ["value", self._measure, "status", "Nash gap"], self.solutions[0].problem
        return Page(
            game.name, [f"{game.describe()}, against {self.parameter}"], header, *shortened(rows, "values"), header[1:3]
        )

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report.populations import curves

        lines = dict(zip(self.series, self.outcomes.T, strict=True))
        caption = f"Each {self._measure} at equilibrium, against {self.parameter}."
        return {"sweep": curves(caption, self.parameter, self._measure, {"": (self.values, lines)})}


def parameter_sweep(
    build: Callable[[float], EvolutionaryGame],
    values: Iterable[float],
    parameter: str = "parameter",
    solver: GameSolver | None = None,
) -> ParameterSweep:
    """Solve the game that `build` makes from each value. All must have the same populations and strategies."""
    started, points, solutions = perf_counter(), tuple(values), []
    require_count("the number of values", len(points))
    for value in points:
        with located(f"{parameter} = {value}"):
            if not isinstance(game := build(value), EvolutionaryGame):
                raise InputError(f"expected a game, not {type(game).__name__}")
            solutions.append(solve(game, solver))
            if game.strategies != solutions[0].problem.strategies:
                raise InputError("the game's populations or strategies differ from those at the first value")
    return ParameterSweep(parameter, points, tuple(solutions), perf_counter() - started)
