"""Find an equilibrium of an evolutionary game, and sell its clusters if it has owners."""

from dataclasses import replace
from time import perf_counter

import numpy as np

from mechopt.api.populations.cluster_solution import ClusterSolution
from mechopt.api.populations.methods import GameSolver, Reached, has_potential, reach
from mechopt.api.populations.solution import GameSolution, GroupSolution
from mechopt.formulations.errors import SolverError
from mechopt.formulations.populations.clusters import ClusterGame
from mechopt.formulations.populations.game import EvolutionaryGame
from mechopt.formulations.populations.groups import GroupGame
from mechopt.solvers.base import Deadline
from mechopt.solvers.dynamics.ranges import EquilibriumSet
from mechopt.solvers.dynamics.stability import RestPoint, classify

# Eigenvalues and ranges come unasked only while they cost a fraction of a second.
_MOST_FOR_EIGENVALUES, _MOST_TIED_FOR_RANGES = 300, 400


def solve(
    problem: EvolutionaryGame,
    solver: GameSolver | None = None,
    *,
    seed: int = 0,
    time_limit: float | None = None,
    device: str = "cpu",
    effort: float = 1.0,
) -> GameSolution:
    """`solver` is "exact", "rest-points", "cvxpy", "replicator", "agents" or a configured solver.

    `device` and `effort` are for the MyersonNet that sells a cluster game's clusters.
    """
    started, deadline = perf_counter(), Deadline(time_limit)
    reached = reach(problem, "exact" if solver is None else solver, seed, time_limit)
    point = _classified(problem, reached)
    if not isinstance(problem, ClusterGame):
        result = GroupSolution if isinstance(problem, GroupGame) else GameSolution
        return result(problem, reached, point, perf_counter() - started)  # type: ignore[arg-type]
    solution = ClusterSolution(problem, reached, point, 0.0)
    if has_potential(problem) and reached.status == "equilibrium":
        equilibria = EquilibriumSet(problem, reached.shares)
        quick = equilibria.shares_unique or equilibria.tied_shares <= _MOST_TIED_FOR_RANGES
        solution = replace(solution, equilibria=equilibria, ranges=equilibria.ranges(deadline.left) if quick else None)
    if problem.owners is not None:
        from mechopt.api.populations.sale import sell_clusters

        if reached.status in ("cycling", "not_converged"):
            raise SolverError(f"the clusters were not sold, as their coverage is not settled. {reached.notes[0]}")
        left = time_limit and max(deadline.left, 1e-3)
        settings = {"seed": seed, "time_limit": left, "device": device, "effort": effort, "clusters": problem.clusters}
        solution = replace(solution, sale=sell_clusters(solution.coverage, problem.owners, **settings))  # type: ignore[arg-type]
    return replace(solution, seconds=perf_counter() - started)


def _classified(game: EvolutionaryGame, reached: Reached) -> RestPoint | None:
    free = np.count_nonzero(reached.shares) - len(reached.shares)
    quick = free <= _MOST_FOR_EIGENVALUES and free * reached.shares.size <= 5_000_000
    return classify(game, reached.shares[None]) if reached.status == "equilibrium" and quick else None
