"""Solve a stage game, or export one of its programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.api.games.stage_result import GameSolution
from mechopt.files.disk import PathLike
from mechopt.formulations.errors import NotApplicableError, SolverError, TooLargeError, require_choice, require_positive
from mechopt.formulations.games.stage import Game
from mechopt.solvers.base import Deadline
from mechopt.solvers.games.equilibria import Equilibria
from mechopt.solvers.games.extreme import extreme_equilibria
from mechopt.solvers.games.pure import pure_equilibria

if TYPE_CHECKING:
    from mechopt.api.export import Exported

SOLVERS = ("exact", "extreme", "pure", "best-nash", "correlated", "minmax")

# The default adds the linear programs only while they take a moment.
_QUICK_COEFFICIENTS = 60_000
_MOST_LISTED_PROBABILITIES = 5_000_000


def solve(problem: Game, solver: Any = None, *, time_limit: float | None = None) -> GameSolution:
    """By default: every equilibrium that can be listed, the best correlated one, and the minmax values."""
    require_positive("time_limit", time_limit)
    began, deadline = perf_counter(), Deadline(time_limit)
    solution = GameSolution(problem, "optimal", pure_equilibria(problem))
    if solver in (None, "exact"):
        solution = _everything(solution, deadline)
    elif solver == "pure":
        solution = _with_pure(solution)
    elif solver == "extreme":
        solution = _with_extreme(solution, deadline)
    else:
        solution = _with_program(solution, solver, deadline)
    return replace(solution, seconds=perf_counter() - began)


def export(problem: Game, path: PathLike, *, kind: str | None = None) -> "Exported":
    """`kind` is best-nash (the default for two players), correlated (for any other number) or minmax."""
    from mechopt.api.export import export_program
    from mechopt.formulations.games.model import GameModel

    model = GameModel(problem, kind or ("best-nash" if len(problem.shape) == 2 else "correlated"))
    return export_program(model.program, path, model.unit, [f"This is the {model.kind} model of the stage game."])


@contextmanager
def noting(notes: list[str], lead: str) -> Iterator[None]:
    """A part of an answer that cannot be had must not cost the other parts."""
    try:
        yield
    except (NotApplicableError, TooLargeError, SolverError) as error:
        notes.append(f"{lead}: {error}.")


def _everything(solution: GameSolution, deadline: Deadline) -> GameSolution:
    game, notes = solution.game, list[str]()
    if len(game.shape) == 2:
        with noting(notes, "Mixed equilibria are not listed, though --solver best-nash can find the best"):
            solution = _with_extreme(solution, deadline.share(0.9))
    else:
        notes.append("Mixed equilibria are listed only for two players.")
    if solution.equilibria is None:
        solution = replace(_with_pure(solution), status="pure_only")
    for solver, size in (("minmax", game.payoffs[0].size), ("correlated", game.payoffs[0].size * sum(game.shape))):
        if size > _QUICK_COEFFICIENTS:
            notes.append(f"At this size the {solver} program is left out; ask for it with --solver {solver}.")
        else:
            with noting(notes, f"The {solver} program was not solved"):
                solution = _with_program(solution, solver, deadline)
    return replace(solution, notes=(*solution.notes, *notes))


def _with_pure(solution: GameSolution) -> GameSolution:
    most = max(1, _MOST_LISTED_PROBABILITIES // sum(solution.game.shape))
    notes = [f"Only the best {most:,} are listed; pure_equilibria has all."] * (len(solution.pure_equilibria) > most)
    listed = Equilibria.pure(solution.game, solution.pure_equilibria, most)
    return replace(solution, equilibria=listed, listing="pure", notes=tuple(notes))


def _with_extreme(solution: GameSolution, deadline: Deadline) -> GameSolution:
    listed = extreme_equilibria(solution.game, time_limit=deadline.left)
    return replace(
        solution, equilibria=listed, listing="extreme", status="optimal" if listed.complete else "time_limit"
    )


def _with_program(solution: GameSolution, solver: Any, deadline: Deadline) -> GameSolution:
    from mechopt.solvers.games.best_nash import BestNash
    from mechopt.solvers.games.linear import BestCorrelated, minmax

    game = solution.game
    if not isinstance(solver, BestNash | BestCorrelated):
        require_choice("solver", solver, SOLVERS)
        if solver == "minmax":
            values = minmax(game, time_limit=deadline.left)
            return replace(solution, minmax=values, status=solution.status if values else "time_limit")
        solver = BestNash() if solver == "best-nash" else BestCorrelated()
    solver = replace(solver, time_limit=min(deadline.left, np.inf if solver.time_limit is None else solver.time_limit))
    solution = replace(solution, weights=None if solver.weights is None else game.weights(solver.weights))
    if isinstance(solver, BestCorrelated):
        best = solver.solve(game)
        return replace(solution, correlated=best, status=solution.status if best else "time_limit")
    optimum = solver.solve(game)
    status = "optimal" if optimum.proven else "time_limit"
    return replace(
        solution, equilibria=optimum.equilibria, listing="best", status=status, notes=(f"By {optimum.method}.",)
    )
