"""Many starts of the replicator dynamics against nashpy and a loop over `solve_ivp`, and large cluster games."""

from functools import cache

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import mechopt as mo
from mechopt.api.papers.hierarchical_fl.lower import base_game

STARTS, CHECKED = 1_000, 20
_RNG = np.random.default_rng(0)
GAMES = {
    "rock-paper-scissors": (mo.populations.MatrixGame([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]), 50),
    "two populations, 3 x 3": (mo.populations.MatrixGame(_RNG.random((3, 3)), _RNG.random((3, 3))), 50),
    "ten strategies": (mo.populations.MatrixGame(_RNG.random((10, 10))), 50),
    "cluster game": (base_game(), 5_000),
}


def field(game):
    """The textbook equation, as lean as a user would write it."""
    if isinstance(game, mo.populations.ClusterGame):
        mass, samples = game.workers * game.samples, game.samples[:, None]

        def rates(_, flat):
            x = flat.reshape(3, 3)
            payoffs = samples * game.reward_pool / (mass @ x) - game.congestion * x.sum(0) ** 2
            return (0.001 * x * (payoffs - (x * payoffs).sum(1, keepdims=True) / x.sum(1, keepdims=True))).ravel()

        return rates
    first, second = game.matrices[0], game.matrices[-1]

    def one(_, x):
        payoffs = first @ x
        return x * (payoffs - x @ payoffs)

    def two(_, flat):
        x, y = flat[:3], flat[3:]
        rows, columns = first @ y, second @ x
        return np.concatenate([x * (rows - x @ rows), y * (columns - y @ columns)])

    return one if len(game.matrices) == 1 else two


def looped(game, starts, times, method, tolerance):
    rates, settings = field(game), {"method": method, "t_eval": times, "rtol": tolerance, "atol": tolerance}
    return np.array([solve_ivp(rates, times[[0, -1]], start.ravel(), **settings).y.T for start in starts])


def by_nashpy(game, starts, times):
    nashpy = pytest.importorskip("nashpy")
    if not isinstance(game, mo.populations.MatrixGame):
        pytest.skip("nashpy takes matrix games only")
    if len(game.matrices) == 1:
        peer = nashpy.Game(game.matrices[0])
        return np.array([peer.replicator_dynamics(y0=start[0], timepoints=times) for start in starts])
    peer = nashpy.Game(game.matrices[0], game.matrices[1].T)
    return np.array([np.hstack(peer.asymmetric_replicator_dynamics(*start, timepoints=times)) for start in starts])


CONTESTANTS = {
    "mechopt": lambda game, starts, times: mo.populations.Replicator(accuracy=1e-7).trace(game, times, starts),
    "nashpy": by_nashpy,
    "solve_ivp, DOP853": lambda *case: looped(*case, "DOP853", 1e-8),
    "solve_ivp, LSODA": lambda *case: looped(*case, "LSODA", 1e-8),
}


@cache
def case(name):
    game, until = GAMES[name]
    starts, times = game.random_states(STARTS), np.linspace(0, until, 101)
    return game, starts, times, looped(game, starts[:CHECKED], times, "DOP853", 1e-13)


@pytest.mark.parametrize("contestant", CONTESTANTS)
@pytest.mark.parametrize("name", GAMES)
def test_a_thousand_starts(timed, name, contestant):
    game, starts, times, truth = case(name)
    work = CONTESTANTS[contestant]
    work(game, starts[:1], times)
    rounds = 5 if contestant == "mechopt" else 1
    paths, figures = timed(f"1,000 starts: {name}", contestant, lambda: work(game, starts, times), rounds)
    figures["worst error"] = np.abs(paths[:CHECKED].reshape(truth.shape) - truth).max()
    assert contestant != "mechopt" or figures["worst error"] < 2e-6


@pytest.mark.parametrize(("size", "solver"), [(100, "exact"), (100, "cvxpy"), (300, "exact")])
def test_a_large_cluster_game(timed, size, solver):
    rng = np.random.default_rng(0)
    game = mo.populations.ClusterGame(
        workers=rng.integers(10, 50, size),
        samples=rng.uniform(50, 200, size),
        reward_pool=rng.uniform(100, 300, size),
        congestion=rng.uniform(10, 20, size),
    )
    contestant = "mechopt" if solver == "exact" else "--solver cvxpy"
    solution, figures = timed(f"{size} populations x {size} clusters", contestant, lambda: mo.solve(game, solver), 3)
    figures["Nash gap"] = solution.nash_gap
    assert solution.nash_gap < 1e-9
