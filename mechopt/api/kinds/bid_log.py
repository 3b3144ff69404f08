"""A bid log is solved for a reserve, which compare sets beside the baseline and a naive replay."""

from dataclasses import replace
from time import perf_counter
from typing import Any

from mechopt.api.choice import Solvers, with_settings
from mechopt.api.logs.decision import Decision
from mechopt.formulations.logs.problem import BidLog
from mechopt.solvers.logs.search import ReserveSearch

SOLVERS = Solvers(["reserve-search"], (ReserveSearch,))


def solve(problem: BidLog, solver: Any = None, *, seed: int | None = None) -> Decision:
    """The best reserve, and whether it gains."""
    return _decide(problem, solver, seed, naive=False)


def compare(problem: BidLog, *, solvers: dict[str, Any] | None = None, seed: int | None = None) -> Decision:
    """As `solve`, beside what taking the bids for values would have chosen, and what any further `solvers` choose."""
    others = {label: solve(problem, solver, seed=seed) for label, solver in (solvers or {}).items()}
    return replace(_decide(problem, None, seed, naive=True), others=others)


def _decide(problem: BidLog, solver: Any, seed: int | None, naive: bool) -> Decision:
    started = perf_counter()
    search = with_settings(solver if isinstance(solver, ReserveSearch) else ReserveSearch(), seed=seed)
    return Decision(problem, search, search.search(problem, naive=naive), perf_counter() - started)
