"""The ways to reach a game's equilibrium, and the baselines beside them, behind one call."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.populations.clusters import ClusterGame
from mechopt.formulations.populations.game import EvolutionaryGame
from mechopt.formulations.words import counted
from mechopt.solvers.base import Deadline
from mechopt.solvers.dynamics.agents import Agents
from mechopt.solvers.dynamics.clusters import maximise_potential
from mechopt.solvers.dynamics.group_rivals import best_split, clustered_shares
from mechopt.solvers.dynamics.newton import is_equilibrium, refine
from mechopt.solvers.dynamics.replicator import Replicator
from mechopt.solvers.dynamics.rest_points import listable, rest_points
from mechopt.solvers.dynamics.stability import RestPoints

GameSolver = str | Replicator | Agents

NAMES, CLASSES = ("exact", "rest-points", "replicator", "agents"), (Replicator, Agents)
GROUP_BASELINES = ("k-means", "spectral", "planner")

# Past this many faces a list can take seconds, and is made only on request or if the dynamics do not settle.
_LISTED_UNASKED = 1_023
# A payoff function of the user's own can be slow.
_SECONDS_UNASKED = 10.0
_MAPS = 20


@dataclass(frozen=True)
class Reached:
    """Where a method ended. `status` is "equilibrium", "simulated", "baseline", or that of an `Evolution`.

    `draws` (count, populations, strategies) are the random outcomes of which `shares` is the mean, if it is one.
    """

    method: str
    status: str
    shares: Floats
    basis: str = "exact"
    notes: tuple[str, ...] = ()
    time: float | None = None
    period: float | None = None
    listed: RestPoints | None = None
    draws: Floats | None = None


def has_potential(game: EvolutionaryGame) -> bool:
    return isinstance(game, ClusterGame) and game.has_potential


def reach(game: Any, solver: GameSolver, seed: int, time_limit: float | None) -> Reached:
    """`solver` is one that the game's kind lists. A configured one keeps its own seed, and any limit of its own."""
    deadline = Deadline(time_limit)
    match solver:
        case Replicator():
            return _followed(game, replace(solver, time_limit=solver.time_limit or time_limit))
        case Agents():
            return _simulated(game, replace(solver, time_limit=solver.time_limit or time_limit))
        case "replicator":
            return _followed(game, Replicator(time_limit=time_limit))
        case "agents":
            return _simulated(game, Agents(seed=seed, time_limit=time_limit))
        case "cvxpy":
            return Reached("potential in CVXPY", "equilibrium", maximise_potential(game, deadline, by_cvxpy=True))
        case "planner":
            return Reached("most total profit", "baseline", best_split(game)[None])
        case "k-means" | "spectral":
            draws = clustered_shares(game, solver, _MAPS, seed, deadline)[:, None]
            basis = f"mean of {len(draws)} random maps"
            return Reached(f"{solver} clustering", "baseline", draws.mean(axis=0), basis, draws=draws)
    return _exact(game, solver == "rest-points", seed, deadline)


def _exact(game: Any, must_list: bool, seed: int, deadline: Deadline) -> Reached:
    """The potential's maximiser, or the equilibrium that the start leads to, or else the best listed one."""
    if has_potential(game):
        reached = Reached("potential by interior point", "equilibrium", maximise_potential(game, deadline))
    else:
        reached = _followed(game, Replicator(time_limit=deadline.limit()))
    if reached.status == "converged" and is_equilibrium(game, shares := refine(game, reached.shares)):
        reached = Reached("limit from the start", "equilibrium", shares, time=reached.time)
    settled = reached.status in ("equilibrium", "converged")
    if must_list:
        listed = rest_points(game, seed=seed, time_limit=deadline.limit())
    elif not has_potential(game) and (listable(game, _LISTED_UNASKED) if settled else listable(game)):
        listed = rest_points(game, seed=seed, time_limit=deadline.limit() or _SECONDS_UNASKED)
    elif settled:
        return reached
    else:
        return replace(reached, notes=(*reached.notes, "The game is too large to list its equilibria instead."))
    if not settled and listed.equilibria:
        notes = (*reached.notes, "So these shares are the first listed equilibrium, and not the limit from the start.")
        shares = listed.equilibria[0].shares
        reached = Reached("first in the list", "equilibrium", shares, notes=notes, period=reached.period)
    return replace(reached, listed=listed)


def _followed(game: EvolutionaryGame, solver: Replicator) -> Reached:
    end = solver.run(game)
    status, shares, time = str(end.status[0]), end.shares[0], float(end.time[0])
    period = None if np.isnan(end.period[0]) else float(end.period[0])
    if status == "converged":
        return Reached("replicator dynamics", status, shares, "integrated", time=time)
    if status == "stuck":
        population, strategy = np.unravel_index(game.advantages(shares).argmax(), shares.shape)
        note = (
            f"The dynamics are stuck: {game.strategies[population][strategy]!r} would pay "
            f"{game.populations[population]!r} more, but a share that starts at zero stays there."
        )
    elif status == "not_converged":
        note = f"From the start the dynamics had not converged by t = {time:.4g}, when a limit ended them."
    elif period is None:
        note = "From the start the dynamics cycle without closing."
    else:
        note = f"From the start the dynamics cycle, and return after t = {period:.6g}."
    return Reached("replicator dynamics", status, shares, "not an equilibrium", (note,), time, period)


def _simulated(game: EvolutionaryGame, solver: Agents) -> Reached:
    run = solver.run(game)
    notes = [f"Among {counted(run.members.sum(), 'agent')}, a strategy that loses its last member never returns."]
    if not run.finished:
        notes.append("The time limit cut the agents' run short.")
    return Reached("agents", "simulated", run.shares[0, -1], "one random run", tuple(notes), float(run.times[-1]))
