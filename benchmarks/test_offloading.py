"""Offloading: the exact LP, training, clearing, and VCG beside a Pyomo MIP for each requester."""

from timeit import timeit

import numpy as np
import pyomo.environ as pyo
import pytest

import mechopt as mo
from mechopt.formulations.auction.sampling import Sampler
from mechopt.solvers.baselines import VCG
from tests.support.offloading import edge

TASKS = {"frequency_ghz": mo.uniform(0.4, 1.44), "task_mb": mo.uniform(10, 30)}


def one_round(problem):
    drawn = Sampler(problem).plain(1, np.random.default_rng(1))
    return drawn.values[0], drawn.budgets[0], problem.public_data(drawn.tasks[0])


def test_exact(timed):
    problem = edge(mo.Finite([0.5, 1]), 5, 4, budget=3)
    solution, figures = timed("offloading 5x4, two values, exact", "mechopt", lambda: mo.solve(problem), 1)
    figures["revenue"] = solution.revenue
    assert solution.status == "optimal"


@pytest.mark.parametrize(("requesters", "collaborators"), [(20, 10), (100, 50)])
def test_training_and_clearing(timed, requesters, collaborators):
    problem = edge(mo.uniform(), requesters, collaborators, budget=mo.uniform(0, 3), **TASKS)
    solution, figures = timed(
        f"offloading {requesters}x{collaborators}, training", "mechopt", lambda: mo.solve(problem), 1
    )
    bids, budgets, tasks = one_round(problem)
    figures |= {"revenue": solution.revenue, "se": solution.revenue_se, "ceiling": mo.bound(problem).upper_bound}
    figures["ms to clear"] = timeit(lambda: solution.mechanism(bids, budgets, **tasks), number=100) * 10
    figures["ms with a draw"] = timeit(lambda: solution.mechanism(bids, budgets, **tasks).sample(), number=100) * 10
    assert solution.revenue < figures["ceiling"]


def textbook_vcg(gains, frequencies, capacities):
    n, m = gains.shape
    model, solver = pyo.ConcreteModel(), pyo.SolverFactory("highs")
    model.x = x = pyo.Var(range(n), range(m), domain=pyo.Binary)
    model.rows = pyo.ConstraintList()
    for i in range(n):
        model.rows.add(sum(x[i, j] for j in range(m)) <= 1)
    for j in range(m):
        model.rows.add(sum(frequencies[i] * x[i, j] for i in range(n)) <= capacities[j])
        if j < m - 1:
            model.rows.add(sum(x[i, j] for i in range(n)) <= 1)
    model.welfare = pyo.Objective(expr=sum(gains[i, j] * x[i, j] for i, j in x), sense=pyo.maximize)
    solver.solve(model)
    total, utilities = pyo.value(model.welfare), np.zeros(n)
    for i in [i for i, j in x if x[i, j].value > 0.5]:
        x[i, :].fix(0)
        solver.solve(model)
        utilities[i] = total - pyo.value(model.welfare)
        x[i, :].unfix()
    return utilities


@pytest.mark.parametrize("contestant", ["mechopt", "pyomo"])
def test_vcg(timed, contestant):
    problem = edge(mo.uniform(), 8, 4, 3.0, **TASKS)
    (bids, _, tasks), mechanism = one_round(problem), VCG().design(problem).mechanism
    gains = bids - (0.008 * tasks["task_mb"] * tasks["frequency_ghz"] ** 2)[:, None]

    def ours():
        allocation, payments = mechanism(bids, **tasks)
        return (allocation * bids).sum(1) - payments

    work = (
        ours if contestant == "mechopt" else lambda: textbook_vcg(gains, tasks["frequency_ghz"], problem.capacity_ghz)
    )
    assert timed("offloading 8x4, one round of VCG", contestant, work, 5)[0] == pytest.approx(ours(), abs=1e-3)


def small_problems():
    """Both budgets and the base station bind in each."""
    rng = np.random.default_rng(0)
    for _ in range(16):
        requesters, collaborators = [(2, 1), (2, 2), (3, 1), (3, 2), (4, 1), (4, 0)][rng.integers(6)]
        low, frequencies = rng.uniform(0.2, 0.7), [1.0] if requesters * (collaborators + 1) > 6 else [0.6, 1.2]
        budget = (
            rng.uniform(0.3, 0.9) if rng.random() < 0.5 else mo.Finite([rng.uniform(0.2, 0.6), rng.uniform(0.7, 1.5)])
        )
        station = 1.3 if requesters == 2 else rng.choice([1.3, 2.0])
        yield edge(
            mo.Finite([low, 1]), requesters, collaborators, station, budget=budget, frequency_ghz=mo.Finite(frequencies)
        )


def test_learned_against_the_lp(timed):
    def shares():
        return np.array(
            [mo.solve(problem, "learned").revenue / mo.solve(problem).revenue for problem in small_problems()]
        )

    found, figures = timed("offloading, 16 small problems, learned / LP", "mechopt", shares, 1)
    figures |= {"worst": found.min(), "median": np.median(found), "best": found.max()}
    assert 0.95 <= found.min() <= found.max() <= 1 + 1e-9
