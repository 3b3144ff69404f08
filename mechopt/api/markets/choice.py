"""From a solver's name to the solver, and from several to a comparison's rows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from mechopt.api.options import configured
from mechopt.formulations.errors import InputError, NotApplicableError, SolverError, TooLargeError, require_choice
from mechopt.solvers.base import Deadline
from mechopt.solvers.markets.optimum import time_left

S = TypeVar("S")


def chosen(solver: Any, named: dict[str, tuple[type, dict[str, Any]]], time_limit: float | None) -> Any:
    """`named` has a class and its settings under each name, the default first. A configured solver keeps its limit."""
    if solver is None or isinstance(solver, str):
        name = next(iter(named)) if solver is None else solver.strip().lower().replace("_", "-")
        require_choice("solver", name, named)
        cls, settings = named[name]
        return configured(cls, {"time_limit": time_limit}, **settings)
    if not any(isinstance(solver, cls) for cls, _ in named.values()):
        raise InputError(f"{solver!r:.60} is no solver for this problem; choose from {', '.join(named)}")
    if time_limit is not None and getattr(solver, "time_limit", 0) is None:
        return replace(solver, time_limit=time_limit)
    return solver


def add_rows(
    solutions: dict[str, S], solve: Callable[..., S], names: list[str], solvers: Any, deadline: Deadline
) -> list[str]:
    """Add an outcome for each of `names` and the user's `solvers`. Returns a note on each that gave none."""
    notes = []
    for solver in [*names, *(solvers if isinstance(solvers, list | tuple) else [solvers])]:
        name = solver.lower() if isinstance(solver, str) else f"{type(solver).__name__.lower()} {len(solutions)}"
        if name not in solutions:
            try:
                solutions[name] = solve(solver, time_limit=time_left(deadline))
            except (NotApplicableError, TooLargeError, SolverError) as error:
                notes.append(f"No {name} row: {error}.")
    return notes
