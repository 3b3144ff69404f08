"""The ways to reach a game's equilibrium, behind one call."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import InputError, require_choice, require_count, require_positive
from mechopt.formulations.populations.clusters import ClusterGame
from mechopt.formulations.populations.game import EvolutionaryGame
from mechopt.solvers.base import Deadline
from mechopt.solvers.dynamics.agents import Agents
from mechopt.solvers.dynamics.clusters import PotentialMaximiser
from mechopt.solvers.dynamics.newton import is_equilibrium, refine
from mechopt.solvers.dynamics.replicator import Replicator
from mechopt.solvers.dynamics.rest_points import listable, rest_points
from mechopt.solvers.dynamics.stability import RestPoints

GameSolver = str | Replicator | Agents | PotentialMaximiser

NAMES = ("exact", "rest-points", "cvxpy", "replicator", "agents")

# Past this many faces a list takes more than a second or so, and is made only on request.
_LISTED_UNASKED = 1_023
# A payoff function of the user's own can be slow.
_SECONDS_UNASKED = 10.0


@dataclass(frozen=True)
class Reached:
    """Where a method ended. `status` is "equilibrium", "simulated", or that of an `Evolution`."""

    method: str
    status: str
    shares: Floats
    basis: str
    time: float | None = None
    period: float | None = None
    listed: RestPoints | None = None
    notes: tuple[str, ...] = ()


def has_potential(game: EvolutionaryGame) -> bool:
    return isinstance(game, ClusterGame) and game.payoff == "per-worker"


def reach(game: EvolutionaryGame, solver: Any, seed: int, time_limit: float | None) -> Reached:
    require_count("seed", seed, least=0)
    require_positive("time_limit", time_limit)
    if isinstance(solver, str):
        require_choice("solver", name := solver.lower(), NAMES)
        if name in ("exact", "rest-points"):
            return _exact(game, name == "rest-points", seed, time_limit)
        solver = {"cvxpy": PotentialMaximiser(method="cvxpy"), "replicator": Replicator(), "agents": Agents(seed=seed)}
        solver = solver[name]
    if not isinstance(solver, Replicator | Agents | PotentialMaximiser):
        raise InputError(f"expected a solver's name, or an instance such as Replicator(), not {solver!r:.60}")
    solver = replace(solver, time_limit=solver.time_limit or time_limit)
    if isinstance(solver, PotentialMaximiser):
        method = "potential in CVXPY" if solver.method == "cvxpy" else "potential, by interior point"
        return Reached(method, "equilibrium", solver.maximise(game), "exact")  # type: ignore[arg-type]  # It checks.
    return _followed(game, solver) if isinstance(solver, Replicator) else _simulated(game, solver)


def _exact(game: EvolutionaryGame, must_list: bool, seed: int, time_limit: float | None) -> Reached:
    """The equilibrium that the start leads to. If it leads to none, the best listed one."""
    deadline = Deadline(time_limit)
    reached = reach(game, PotentialMaximiser() if has_potential(game) else Replicator(), seed, time_limit)
    if must_list or (not has_potential(game) and listable(game, _LISTED_UNASKED)):
        left = max(deadline.left, 1e-3) if time_limit else None if must_list else _SECONDS_UNASKED
        reached = replace(reached, listed=rest_points(game, seed=seed, time_limit=left))
    if reached.status == "converged":
        if is_equilibrium(game, shares := refine(game, reached.shares)):
            return replace(reached, method="limit from the start", status="equilibrium", shares=shares, basis="exact")
    elif reached.status != "equilibrium" and reached.listed is not None and reached.listed.equilibria:
        notes = (*reached.notes, "So these shares are the first listed equilibrium, and not the limit from the start.")
        shares = reached.listed.equilibria[0].shares
        return Reached(
            "listed equilibrium", "equilibrium", shares, "exact", None, reached.period, reached.listed, notes
        )
    return reached


def _followed(game: EvolutionaryGame, solver: Replicator) -> Reached:
    end = solver.run(game)
    status, time, period = str(end.status[0]), float(end.time[0]), float(end.period[0])
    cycle = "cycle without closing" if np.isnan(period) else f"cycle, and return after t = {period:.6g}"
    notes = {
        "converged": [],
        "cycling": [f"From the start the dynamics {cycle}."],
        "not_converged": [f"From the start the dynamics had not converged by t = {time:.4g}, when a limit ended them."],
    }.get(status)
    if notes is None:
        population, strategy = np.unravel_index(game.advantages(end.shares[0]).argmax(), game.available.shape)
        notes = [
            f"The dynamics are stuck: {game.strategies[population][strategy]!r} would pay "
            f"{game.populations[population]!r} more, but a share that starts at zero stays there."
        ]
    basis = "integrated" if status == "converged" else "not an equilibrium"
    closed = None if np.isnan(period) else period
    return Reached("replicator dynamics", status, end.shares[0], basis, time, closed, notes=tuple(notes))


def _simulated(game: EvolutionaryGame, solver: Agents) -> Reached:
    run = solver.run(game)
    notes = [f"One random run of {run.members.sum():,.0f} agents. A strategy that loses its last member never returns."]
    notes += [] if run.finished else ["The time limit cut the run short."]
    return Reached("agents", "simulated", run.shares[0, -1], "one random run", float(run.times[-1]), notes=tuple(notes))
