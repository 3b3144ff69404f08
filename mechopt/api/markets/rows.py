"""What the comparisons of double auctions and of order books share."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from mechopt.formulations.errors import NotApplicableError, SolverError, TooLargeError
from mechopt.solvers.base import Deadline

S = TypeVar("S")


def outcomes(solve: Callable[..., S], solvers: Mapping[str, Any], deadline: Deadline) -> tuple[dict[str, S], list[str]]:
    """What `solve` gives for each of the labelled `solvers`, and a note on each for which it gives nothing."""
    solutions, notes = {}, []
    for label, solver in solvers.items():
        try:
            solutions[label] = solve(solver, time_limit=deadline.limit())
        except (NotApplicableError, TooLargeError, SolverError) as error:
            notes.append(f"No {label} row: {error}.")
    return solutions, notes
