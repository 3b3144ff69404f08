"""The iterative auction beside the conic solve, and sorting beside the LP. Times run from arrays to the audit."""

import json
import subprocess
import sys
from pathlib import Path
from time import process_time

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog

import mechopt as mo
from mechopt.markets import DoubleAuction, LogUtility, OrderBook, PowerCost
from tests.support.markets import random_market

CAP = 120


def parameters(size):
    """Intention, sensitivity, cost, congestion and capacity. Some pairs do not trade, and some capacities bind."""
    rng = np.random.default_rng(size)
    a, b, c = rng.uniform(1, 3, size), rng.uniform(0.5, 2, size), rng.uniform(0.5, 2, size)
    return a, b, c, rng.uniform(0, 2, size) / size, rng.uniform(0.3, 1, size) * size


def market(size):
    a, b, c, e, capacity = parameters(size)
    return DoubleAuction(LogUtility(a, b), PowerCost(c, e), capacity=capacity)


def orders(count):
    rng = np.random.default_rng(count)
    return rng.random(count) < 0.5, rng.uniform(1, 100, count).round(1), rng.normal(50, 10, count).round(2)


def once(timed, group, contestant, work):
    started = process_time()
    result, figures = timed(group, contestant, work, rounds=1)
    figures["CPU seconds"] = process_time() - started
    return result, figures


@pytest.mark.parametrize(
    ("size", "solver"), [(300, "iterative"), (300, "exact"), (300, "conic"), (1000, "iterative"), (1000, "exact")]
)
def test_double_auction(timed, size, solver):
    contestant = "mechopt" if solver == "iterative" else f"mechopt {solver}"
    solution, figures = once(
        timed, f"double auction {size} x {size}", contestant, lambda: mo.solve(market(size), solver, time_limit=CAP)
    )
    figures |= {"welfare": solution.welfare, "gap": solution.gap, "rounds": solution.rounds or 0}
    assert solution.gap < 1e-6


def test_textbook_cvxpy(timed):
    def work():
        a, b, c, e, capacity = parameters(300)
        q = cp.Variable((300, 300), nonneg=True)
        sold = cp.sum(q, axis=0)
        utility = a @ cp.sum(cp.log1p(cp.multiply(b[:, None], q)), axis=1)
        cost = c / 2 @ cp.sum(cp.square(q), axis=0) + e / 2 @ cp.square(sold)
        return cp.Problem(cp.Maximize(utility - cost), [sold <= capacity]).solve("CLARABEL", time_limit=CAP)

    welfare, figures = once(timed, "double auction 300 x 300", "CVXPY + Clarabel", work)
    figures["welfare"] = welfare
    assert welfare == pytest.approx(mo.solve(market(300)).welfare, rel=1e-5)


@pytest.mark.parametrize("limits", [False, True])
def test_large_and_badly_scaled(timed, limits):
    group = "1000 x 1000 over six decades" + ", steep costs" * limits
    problem = random_market(0, 6, (1000, 1000), limits)
    solution, figures = once(timed, group, "mechopt", lambda: mo.solve(problem, "iterative"))
    figures |= {"gap": solution.gap, "rounds": solution.rounds}
    assert solution.gap < 1e-6


def test_a_thousand_markets_over_six_decades(timed):
    def work():
        return [mo.solve(random_market(seed, 6, limits=seed % 2), "iterative") for seed in range(1000)]

    solutions, figures = once(timed, "1,000 small markets over six decades", "mechopt", work)
    figures |= {"worst gap": max(each.gap for each in solutions), "most rounds": max(each.rounds for each in solutions)}
    assert figures["worst gap"] < 1e-6


@pytest.mark.parametrize(
    ("count", "solver"), [(10**6, "uniform"), (10**6, "mcafee"), (10**6, "vcg"), (50_000, "uniform")]
)
def test_book(timed, count, solver):
    columns, contestant = orders(count), "mechopt" if solver == "uniform" else f"mechopt {solver}"
    solution, figures = once(timed, f"book of {count:,}", contestant, lambda: mo.solve(OrderBook(*columns), solver))
    figures["welfare"] = solution.welfare
    assert solution.gap < 1e-4


def test_book_by_linprog(timed):
    buying, quantities, prices = orders(50_000)
    signs, bounds = np.where(buying, 1, -1), np.column_stack([0 * quantities, quantities])
    settings = {"A_eq": [signs], "b_eq": [0], "bounds": bounds, "options": {"time_limit": CAP}}
    found, figures = once(timed, "book of 50,000", "SciPy linprog", lambda: linprog(-signs * prices, **settings))
    figures["finished"] = found.success
    assert not found.success or -found.fun == pytest.approx(mo.solve(OrderBook(buying, quantities, prices)).welfare)


def test_book_with_all_or_nothing_orders(timed):
    columns = orders(10**6)
    book = OrderBook(*columns, all_or_nothing=columns[1] > 20)
    solution, _ = once(timed, "book of 1,000,000, most all-or-nothing", "mechopt", lambda: mo.solve(book))
    assert solution.status == "optimal"


def test_book_from_csv_on_the_command_line(timed, tmp_path):
    buying, quantities, prices = orders(10**6)
    table = pd.DataFrame({"side": np.where(buying, "buy", "sell"), "quantity": quantities, "price": prices})
    table.to_csv(tmp_path / "orders.csv", index=False)
    (tmp_path / "book.toml").write_text('kind = "order-book"\nfile = "orders.csv"')
    command = [Path(sys.executable).with_name("mechopt"), "solve", tmp_path / "book.toml", "--json"]
    printed, _ = timed(
        "book of 1,000,000", "command line, from CSV", lambda: subprocess.check_output(command), rounds=3
    )
    assert json.loads(printed)["volume"] == mo.solve(OrderBook(buying, quantities, prices)).volume
