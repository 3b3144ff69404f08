"""Evolutionary games beside nashpy, EGTtools, SciPy, CVXPY and plain NumPy. Each contestant starts from raw arrays."""

from functools import cache
from inspect import getsource
from itertools import combinations

import numpy as np
import pytest
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import minimize

import mechopt as mo
from benchmarks.processes import command, script
from benchmarks.table import Entry
from mechopt import populations as pop

TIMES = np.linspace(0, 50, 101)
# A step's error, at which our paths are about as close to the truth as those of the peers at their defaults.
DYNAMICS = pop.Replicator(accuracy=1e-7)
MATRIX, ROWS, COLUMNS = (np.random.default_rng(61).random(shape) for shape in ((5, 5), (4, 4), (4, 4)))


def matrix_equation(shares, _):
    payoffs = MATRIX @ shares
    return shares * (payoffs - shares @ payoffs)


def by_nashpy(starts):
    game = pytest.importorskip("nashpy").Game(MATRIX)
    return [game.replicator_dynamics(y0=start, timepoints=TIMES) for start in starts]


def by_egttools(starts):
    equation = pytest.importorskip("egttools.analytical").replicator_equation
    return [odeint(lambda shares, _: equation(shares, MATRIX), start, TIMES) for start in starts]


def by_solve_ivp(starts):
    settings = {"method": "LSODA", "t_eval": TIMES, "rtol": 1e-8, "atol": 1e-8}
    return [solve_ivp(lambda t, x: matrix_equation(x, t), (0, 50), start, **settings).y.T for start in starts]


TRACERS = {
    "mechopt": lambda starts: DYNAMICS.trace(pop.MatrixGame(MATRIX), TIMES, starts)[:, :, 0],
    "nashpy": by_nashpy,
    "EGTtools": by_egttools,
    "solve_ivp": by_solve_ivp,
}
STARTS = {"One start": 1, "1,000 starts": 1_000, "10,000 starts": 10_000}


@pytest.mark.parametrize(
    ("case", "contestant"),
    [(case, name) for case in STARTS for name in TRACERS if case != "10,000 starts" or name in ("mechopt", "EGTtools")],
)
def test_paths_of_a_matrix_game(timed, case, contestant):
    starts, work = np.random.default_rng(62).dirichlet(np.ones(5), STARTS[case]), TRACERS[contestant]
    entry = Entry("Replicator, matrix", case, tenfold="1,000 starts" if len(starts) == 10_000 else None)
    work(starts[:1])
    rounds = 101 if len(starts) == 1 else 5 if contestant == "mechopt" else 1
    paths = timed(entry, contestant, lambda: work(starts), rounds)
    for start, path in zip(starts[:10], paths, strict=False):
        assert path == pytest.approx(odeint(matrix_equation, start, TIMES, rtol=1e-12, atol=1e-14), abs=1e-5)


def crowded(first, second):
    return second @ ROWS - first**2, first @ COLUMNS - second**2


def crowded_equation(flat, _):
    first, second = flat[:4], flat[4:]
    rows, columns = crowded(first, second)
    mean_row, mean_column = first @ rows / first.sum(), second @ columns / second.sum()
    return np.concatenate([first * (rows - mean_row), second * (columns - mean_column)])


@pytest.mark.parametrize("contestant", ["mechopt", "odeint"])
@pytest.mark.parametrize("case", ["One start", "1,000 starts"])
def test_paths_of_a_payoff_function(timed, case, contestant):
    starts = np.random.default_rng(63).dirichlet(np.ones(4), (STARTS[case], 2))

    def work():
        if contestant == "mechopt":
            return DYNAMICS.trace(pop.PopulationGame(crowded, [4, 4]), TIMES, starts)
        return [odeint(crowded_equation, start.ravel(), TIMES) for start in starts]

    paths = timed(Entry("Replicator, function", case), contestant, work, 21 if len(starts) == 1 else 2)
    truth = odeint(crowded_equation, starts[0].ravel(), TIMES, rtol=1e-12, atol=1e-14)
    assert paths[0].reshape(truth.shape) == pytest.approx(truth, abs=1e-5)


@pytest.mark.parametrize("contestant", ["mechopt", "nashpy"])
def test_the_limit_of_a_matrix_game_as_a_process(timed, tmp_path, contestant):
    matrix = MATRIX - np.eye(5)
    (path := tmp_path / "game.toml").write_text(f'kind = "population-game"\npayoffs = {matrix.tolist()}')
    source = f"""
import json, nashpy, numpy as np
path = nashpy.Game(np.array({matrix.tolist()}) + 1).replicator_dynamics(timepoints=np.linspace(0, 1000, 50))
print(json.dumps({{"shares": path[-1].tolist()}}))
"""
    pytest.importorskip("nashpy")
    work = (lambda: command("solve", path, "--json")) if contestant == "mechopt" else lambda: script(source)
    shares = np.array(timed(Entry("Replicator, matrix", "One limit", "command"), contestant, work, 3).json["shares"])
    assert (matrix @ shares).max() == pytest.approx(shares @ matrix @ shares, abs=1e-6)


def looped_rest_points(matrix):
    """For each rest point of a game with no ties, whether it is stable."""
    stable, count = [], len(matrix)
    for size in range(1, count + 1):
        for used in map(list, combinations(range(count), size)):
            mix = np.linalg.solve(matrix[np.ix_(used, used)], np.ones(size))
            if (mix / mix.sum() > 0).all():
                shares = np.zeros(count)
                shares[used] = mix / mix.sum()
                payoffs = matrix @ shares
                jacobian = np.diag(payoffs - shares @ payoffs) + shares[:, None] * (matrix - payoffs - shares @ matrix)
                stable.append((np.linalg.eigvals(jacobian[:-1, :-1] - jacobian[:-1, -1:]).real < 0).all())
    return stable


@pytest.mark.parametrize("contestant", ["mechopt", "NumPy loop"])
def test_all_rest_points(timed, contestant):
    matrix = np.random.default_rng(64).normal(size=(12, 12))

    def work():
        if contestant == "mechopt":
            return [point.stability == "stable" for point in pop.rest_points(pop.MatrixGame(matrix)).points]
        return looped_rest_points(matrix)

    assert sorted(timed(Entry("Rest points", "12 strategies"), contestant, work, 5)) == sorted(
        looped_rest_points(matrix)
    )


def test_all_equilibria_of_a_group_game(timed, tmp_path):
    costs = np.random.default_rng(65).uniform(0.002, 0.004, 8).tolist()
    text = (
        f'kind = "group-game"\nusers = 2000\ncost_per_user = {costs}\naccuracy_slope = 0.05\naccuracy_intercept = 0.6'
    )
    (path := tmp_path / "game.toml").write_text(text)
    entry = Entry("Rest points", "8 user groups", "command")
    points = timed(entry, "mechopt", lambda: command("solve", path, "--json")).json["rest_points"]
    # Over a simplex, the indices of a potential's critical points sum to 1. An empty group's eigenvalue is null.
    assert sum((-1) ** sum((real or 0) > 0 for real, _ in point["eigenvalues"]) for point in points) == 1


def test_a_million_agents(timed):
    game, agents = pop.MatrixGame(MATRIX), pop.Agents(members=1_000_000, period=0.01, periods=2_000)
    run = timed(Entry("Agents", "1,000,000 agents, 2,000 periods"), "mechopt", lambda: agents.run(game), 3)
    assert run.shares[0, :, 0] == pytest.approx(odeint(matrix_equation, game.start[0], run.times), abs=0.02)


def by_cvxpy(workers, samples, reward_pool, congestion):
    import cvxpy as cp

    shares = cp.Variable((len(workers), len(reward_pool)), nonneg=True)
    coverage, load = workers * samples / (workers @ samples) @ shares, workers / workers.mean() @ shares
    potential = reward_pool / workers.mean() @ cp.log(coverage) - congestion / 3 @ cp.power(load, 3)
    cp.Problem(cp.Maximize(potential), [cp.sum(shares, axis=1) == 1]).solve(solver="CLARABEL")
    return coverage.value


def by_slsqp(workers, samples, reward_pool, congestion):
    shape = len(workers), len(reward_pool)
    data, mass, pool = workers * samples / (workers @ samples), workers / workers.mean(), reward_pool / workers.mean()

    def loss(flat):
        coverage, load = data @ flat.reshape(shape), mass @ flat.reshape(shape)
        slopes = np.outer(mass, congestion * load**2) - np.outer(data, pool / coverage)
        return congestion @ load**3 / 3 - pool @ np.log(coverage), slopes.ravel()

    sums = np.kron(np.eye(shape[0]), np.ones(shape[1]))
    rows = {"type": "eq", "fun": lambda flat: sums @ flat - 1, "jac": lambda _: sums}
    settings = {"method": "SLSQP", "jac": True, "bounds": [(1e-12, 1)] * sums.shape[1], "constraints": rows}
    return data @ minimize(loss, np.full(sums.shape[1], 1 / shape[1]), tol=1e-12, **settings).x.reshape(shape)


def by_mechopt(workers, samples, reward_pool, congestion):
    game = pop.ClusterGame(workers=workers, samples=samples, reward_pool=reward_pool, congestion=congestion)
    return mo.solve(game).coverage


MAXIMISERS = {"mechopt": by_mechopt, "CVXPY": by_cvxpy, "SLSQP": by_slsqp}


@pytest.mark.parametrize(
    ("size", "contestant"), [*((4, name) for name in MAXIMISERS), (100, "mechopt"), (100, "CVXPY")]
)
def test_the_equilibrium_of_a_cluster_game(timed, size, contestant):
    rng = np.random.default_rng(66)
    terms = rng.integers(10, 50, size), rng.uniform(50, 200, size), *rng.uniform([100, 10], [300, 20], (size, 2)).T
    entry = Entry("Cluster game", f"{size} populations, {size} clusters")
    coverage = timed(entry, contestant, lambda: MAXIMISERS[contestant](*terms), 21 if size == 4 else 2)
    assert coverage == pytest.approx(by_mechopt(*terms), abs=2e-4)  # Clarabel stops this far short in the large game.


@cache
def sample_counts(workers):
    return np.random.default_rng(67).lognormal(5, 0.8, workers).round().astype(int)


def cluster_file(folder, workers, owners=""):
    (folder / "workers.csv").write_text("\n".join(["samples", *map(str, sample_counts(workers).tolist())]))
    clusters = "".join(f"[[clusters]]\nreward_pool = {workers * pool}\ncongestion = 2\n" for pool in (1, 2, 4))
    text = f'kind = "cluster-game"\nworkers = {{ populations = 10, file = "workers.csv" }}\n{clusters}{owners}'
    (folder / "game.toml").write_text(text)
    return folder / "game.toml"


GROUPED_BY_PEERS = f"""
import json, sys, kmeans1d, numpy as np
{getsource(by_cvxpy)}
held = np.loadtxt(sys.argv[1], skiprows=1)
labels, samples = kmeans1d.cluster(held, 10)
coverage = by_cvxpy(np.bincount(labels), np.array(samples), len(held) * np.array([1, 2, 4]), np.full(3, 2))
print(json.dumps({{"coverage": coverage.tolist()}}))
"""


@pytest.mark.parametrize("contestant", ["mechopt", "kmeans1d and CVXPY"])
@pytest.mark.parametrize("workers", [100_000, 1_000_000])
def test_workers_from_a_file(timed, tmp_path, workers, contestant):
    path = cluster_file(tmp_path, workers)
    if contestant != "mechopt":
        pytest.importorskip("kmeans1d")

    def work():
        if contestant == "mechopt":
            return command("solve", path, "--json")
        return script(GROUPED_BY_PEERS, tmp_path / "workers.csv")

    entry = Entry("Cluster game", f"{workers:,} workers", "command", "100,000 workers" if workers > 100_000 else None)
    coverage, groups = timed(entry, contestant, work).json["coverage"], pop.group_workers(sample_counts(workers), 10)
    truth = by_cvxpy(groups.workers, groups.samples, workers * np.array([1, 2, 4]), np.full(3, 2))
    assert coverage == pytest.approx(truth, rel=1e-3)


def test_both_levels(timed, tmp_path):
    path = cluster_file(tmp_path, 1_000, '[[owners]]\ncount = 6\nneed = { distribution = "uniform" }')
    entry = Entry("Cluster game", "Learned sale to 6 owners", "command")
    sale = timed(entry, "mechopt", lambda: command("solve", path, "--json")).json["sale"]
    learned = next(row for row in sale["rows"] if row["name"] == "MyersonNet")
    # The optimum for n uniform bidders is (n - 1 + 2^-n) / (n + 1).
    assert learned["revenues"][sale["order"][0]] == pytest.approx((5 + 2**-6) / 7, abs=1e-3)
