"""A bid log is solved for a reserve, which compare sets beside the baseline and a naive replay."""

from time import perf_counter
from typing import Any

from mechopt.api.logs.decision import Decision
from mechopt.formulations.errors import InputError, require_choice
from mechopt.formulations.logs.problem import BidLog
from mechopt.solvers.logs.search import ReserveSearch


def solve(problem: BidLog, solver: Any = None, *, seed: int = 0) -> Decision:
    """The best reserve, and whether it gains. `solver` may be a configured `ReserveSearch`."""
    return _decide(problem, solver, seed, compared=False)


def compare(problem: BidLog, *, solvers: Any = (), seed: int = 0) -> Decision:
    """As `solve`, beside what taking the bids for values would have chosen. `solvers` may hold one search."""
    solver, *others = solvers or [None] if isinstance(solvers, list | tuple) else [solvers]
    if others:
        raise InputError("a bid log is compared under one search at a time")
    return _decide(problem, solver, seed, compared=True)


def _decide(problem: BidLog, solver: Any, seed: int, compared: bool) -> Decision:
    started = perf_counter()
    if not isinstance(solver, ReserveSearch):
        require_choice("solver", solver or "reserve-search", ["reserve-search"])
        solver = ReserveSearch(seed=seed)
    finding = solver.search(problem, naive=compared)
    return Decision(problem, solver, finding, perf_counter() - started)
