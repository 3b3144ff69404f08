"""Double auctions beside CVXPY and SciPy, and order books beside SciPy, pandas and PyMarket."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds, LinearConstraint, linprog, milp, minimize

import mechopt as mo
from benchmarks.processes import command, script
from benchmarks.table import Entry, Unfinished
from mechopt.markets import DoubleAuction, LogUtility, OrderBook, PowerCost

CAP = 10

CVXPY_SCRIPT = """
import sys, tomllib, cvxpy as cp, numpy as np
market = tomllib.load(open(sys.argv[1], "rb"))
a, b = np.array([[row["intention"], row["sensitivity"]] for row in market["buyers"]]).T
c, e, capacity = np.array([[row["cost"], row["congestion"], row["capacity"]] for row in market["sellers"]]).T
q = cp.Variable((len(a), len(c)), nonneg=True)
sold = cp.sum(q, axis=0)
utility = a @ cp.sum(cp.log1p(cp.multiply(b[:, None], q)), axis=1)
cost = c / 2 @ cp.sum(cp.square(q), axis=0) + e / 2 @ cp.square(sold)
print(cp.Problem(cp.Maximize(utility - cost), [sold <= capacity]).solve("CLARABEL"))
"""
PANDAS_SCRIPT = """
import sys, numpy as np, pandas as pd
book = pd.read_csv(sys.argv[1])
demand = book[book.side == "buy"].groupby("price").quantity.sum()[::-1].cumsum()
supply = book[book.side == "sell"].groupby("price").quantity.sum().cumsum()
print(np.minimum(demand, supply.reindex(demand.index, method="ffill")).max())
"""


def parameters(buyers, sellers):
    """Intention, sensitivity, cost, congestion and capacity. Some pairs do not trade, and some capacities bind."""
    rng = np.random.default_rng([buyers, sellers])
    tastes = rng.lognormal(0.7, 0.4, buyers), rng.uniform(0.4, 2.5, buyers)
    costs = rng.lognormal(0, 0.5, sellers), rng.uniform(0, 3, sellers) / buyers
    return *tastes, *costs, rng.uniform(0.2, 1.2, sellers) * buyers


def market(a, b, c, e, capacity):
    return DoubleAuction(LogUtility(a, b), PowerCost(c, e), capacity=capacity)


def by_cvxpy(a, b, c, e, capacity):
    q = cp.Variable((len(a), len(c)), nonneg=True)
    sold = cp.sum(q, axis=0)
    utility = a @ cp.sum(cp.log1p(cp.multiply(b[:, None], q)), axis=1)
    cost = c / 2 @ cp.sum(cp.square(q), axis=0) + e / 2 @ cp.square(sold)
    return cp.Problem(cp.Maximize(utility - cost), [sold <= capacity]).solve("CLARABEL")


def by_slsqp(a, b, c, e, capacity):
    def loss(flat):
        q = flat.reshape(len(a), len(c))
        sold = q.sum(axis=0)
        welfare = a @ np.log1p(b[:, None] * q).sum(axis=1) - c / 2 @ (q * q).sum(axis=0) - e / 2 @ sold**2
        return -welfare, (c * q + e * sold - (a * b)[:, None] / (1 + b[:, None] * q)).ravel()

    limits = LinearConstraint(np.tile(np.eye(len(c)), len(a)), ub=capacity)
    settings = {"jac": True, "method": "SLSQP", "bounds": Bounds(0), "constraints": limits, "tol": 1e-10}
    return -minimize(loss, np.ones(len(a) * len(c)), **settings).fun


@pytest.mark.parametrize(
    ("case", "shape", "solver", "peer"),
    [
        ("8 x 3, optimum", (8, 3), "exact", "mechopt"),
        ("8 x 3, optimum", (8, 3), "exact", "CVXPY"),
        ("8 x 3, optimum", (8, 3), "exact", "SciPy SLSQP"),
        ("300 x 300, iterative", (300, 300), "iterative", "mechopt"),
        ("300 x 300, iterative", (300, 300), "iterative", "CVXPY"),
        ("1,000 x 900, iterative", (1000, 900), "iterative", "mechopt"),
    ],
)
def test_double_auction(timed, case, shape, solver, peer):
    entry = Entry("Double auction", case, tenfold="300 x 300, iterative" if shape[0] == 1000 else None)
    given = parameters(*shape)
    works = {"mechopt": lambda *row: mo.solve(market(*row), solver).welfare, "CVXPY": by_cvxpy, "SciPy SLSQP": by_slsqp}
    welfare = timed(entry, peer, lambda: works[peer](*given), rounds=20 if shape[0] < 100 else 1)
    assert welfare == pytest.approx(mo.solve(market(*given)).upper_bound, rel=1e-6)


@pytest.mark.parametrize("contestant", ["mechopt", "CVXPY"])
def test_own_functions(timed, contestant):
    a, _, c, e, _ = parameters(20, 10)
    buyers = [lambda q, a=weight: a * cp.sum(cp.sqrt(q)) for weight in a]
    sellers = [lambda q, c=c[k], e=e[k]: c * cp.sum(q**3) + e * cp.sum(q) ** 2 for k in range(len(c))]

    def ours():
        return mo.solve(DoubleAuction(buyers, sellers)).welfare

    def plain():
        q = cp.Variable((len(a), len(c)), nonneg=True)
        welfare = sum(f(q[p]) for p, f in enumerate(buyers)) - sum(f(q[:, k]) for k, f in enumerate(sellers))
        return cp.Problem(cp.Maximize(welfare)).solve("CLARABEL")

    work, other = (ours, plain) if contestant == "mechopt" else (plain, ours)
    welfare = timed(Entry("Double auction", "20 x 10, your own functions"), contestant, work, rounds=3)
    assert welfare == pytest.approx(other(), rel=1e-6)


@pytest.mark.parametrize("contestant", ["mechopt", "CVXPY"])
def test_double_auction_command(timed, tmp_path, contestant):
    a, b, c, e, capacity = given = parameters(150, 40)
    lines = ['kind = "double-auction"']
    lines += [f"[[buyers]]\nintention = {a[p]}\nsensitivity = {b[p]}" for p in range(len(a))]
    lines += [f"[[sellers]]\ncost = {c[k]}\ncongestion = {e[k]}\ncapacity = {capacity[k]}" for k in range(len(c))]
    (path := tmp_path / "market.toml").write_text("\n".join(lines))
    entry = Entry("Double auction", "150 x 40, iterative", "command")
    if contestant == "mechopt":
        welfare = timed(entry, contestant, lambda: command("solve", path, "--solver=iterative", "--json"), 3).json
        welfare = welfare["welfare"]
    else:
        welfare = timed(entry, contestant, lambda: script(CVXPY_SCRIPT, path), 3).json
    assert welfare == pytest.approx(mo.solve(market(*given)).upper_bound, rel=1e-6)


def orders(count):
    """Prices in cents, so that there are ties, and sizes with a long tail."""
    rng = np.random.default_rng([count, 1])
    buying = rng.random(count) < 0.45
    return buying, (0.1 + rng.lognormal(2, 1, count)).round(1), rng.gamma(9, np.where(buying, 6, 5)).round(2)


def by_linprog(buying, quantities, prices):
    signs, bounds = np.where(buying, 1, -1), np.column_stack([0 * quantities, quantities])
    return -linprog(-signs * prices, A_eq=[signs], b_eq=[0], bounds=bounds).fun


@pytest.mark.parametrize("contestant", ["mechopt", "SciPy linprog"])
@pytest.mark.parametrize("count", [40, 40_000])
def test_book(timed, count, contestant):
    def ours(*columns):
        return mo.solve(OrderBook(*columns)).welfare

    columns, (work, other) = orders(count), (ours, by_linprog) if contestant == "mechopt" else (by_linprog, ours)
    welfare = timed(Entry("Order book", f"{count:,} orders"), contestant, lambda: work(*columns), rounds=3)
    assert welfare == pytest.approx(other(*columns), rel=1e-9)


@pytest.mark.parametrize("contestant", ["mechopt", "PyMarket"])
def test_trade_reduction(timed, contestant):
    """Both drop the last bid and offer in. They cut the longer side differently, to the same volume."""
    buying, quantities, prices = orders(2000)
    prices = prices + np.arange(len(prices)) * 1e-7  # PyMarket needs distinct prices.
    entry = Entry("Order book", "2,000 orders, McAfee")

    def ours():
        return mo.solve(OrderBook(buying, quantities, prices), "mcafee")

    if contestant == "mechopt":
        assert timed(entry, contestant, ours, rounds=3).status == "reduced"
        return
    huang = pytest.importorskip("pymarket.mechanisms.huang_auction").huang_auction
    bids = pd.DataFrame({"quantity": quantities, "price": prices, "buying": buying})
    found, expected = timed(entry, contestant, lambda: huang(bids.copy()), rounds=3)[1], ours()
    figures = [found[key] for key in ("price_buy", "price_sell", "quantity_traded")]
    assert figures == pytest.approx([expected.buyer_price, expected.seller_price, expected.volume])


def test_vcg(timed):
    columns, traders = orders(10**6), np.random.default_rng(0).integers(5000, size=10**6)
    entry = Entry("Order book", "1,000,000 orders, VCG")
    solution = timed(entry, "mechopt", lambda: mo.solve(OrderBook(*columns, traders=traders), "vcg"))
    assert solution.broker_surplus <= 0 == solution.gap == solution.max_ir_violation


@pytest.mark.parametrize("contestant", ["mechopt", "SciPy milp"])
def test_all_or_nothing(timed, contestant):
    buying, quantities, prices = columns = orders(5000)
    whole, signs = quantities > 4, np.where(buying, 1, -1)

    def ours():
        return mo.solve(OrderBook(*columns, all_or_nothing=whole)).welfare

    def plain():
        balance, options = LinearConstraint(signs * quantities, 0, 0), {"mip_rel_gap": 0, "time_limit": CAP}
        found = milp(
            -signs * quantities * prices, integrality=whole, bounds=(0, 1), constraints=balance, options=options
        )
        return -found.fun if found.success else Unfinished

    work, rounds = (ours, 3) if contestant == "mechopt" else (plain, 1)
    welfare = timed(Entry("Order book", "5,000 orders, most all-or-nothing"), contestant, work, rounds)
    assert welfare is Unfinished or welfare == pytest.approx(ours(), rel=1e-9)


@pytest.mark.parametrize("count", [10**5, 10**6])
@pytest.mark.parametrize("contestant", ["mechopt", "pandas, volume only"])
def test_book_command(timed, tmp_path, count, contestant):
    buying, quantities, prices = columns = orders(count)
    table = pd.DataFrame({"side": np.where(buying, "buy", "sell"), "quantity": quantities, "price": prices})
    table.to_csv(tmp_path / "orders.csv", index=False)
    (tmp_path / "book.toml").write_text('kind = "order-book"\nfile = "orders.csv"')
    entry = Entry("Order book", f"{count:,} orders", "command", f"{count // 10:,} orders")
    if contestant == "mechopt":
        volume = timed(entry, contestant, lambda: command("solve", tmp_path / "book.toml", "--json"), 3).json["volume"]
    else:
        volume = timed(entry, contestant, lambda: script(PANDAS_SCRIPT, tmp_path / "orders.csv"), 3).json
    assert volume == pytest.approx(mo.solve(OrderBook(*columns)).volume, rel=1e-9)
