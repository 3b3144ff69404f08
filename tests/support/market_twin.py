"""Double auctions solved by a generic optimiser, with each capacity priced by solving again with more of it."""

from typing import NamedTuple

import cvxpy as cp
import numpy as np
import pytest
from scipy.optimize import Bounds, LinearConstraint, minimize

import mechopt as mo
from mechopt.markets import DoubleAuction, LogUtility, PowerCost

_MORE = 2e-4


class Seller(NamedTuple):
    cost: float
    congestion: float
    unit_cost: float
    exponent: float
    capacity: float
    lower: np.ndarray
    upper: np.ndarray


def awkward_market(seed):
    """Decimal figures from short lists, so that traders tie. Floors and caps often fill a capacity exactly."""
    rng = np.random.default_rng(seed)
    buyers, sellers = rng.integers(1, 5), rng.integers(1, 3)
    tastes = rng.choice([0, 0.3, 2, 2, 6, 9], buyers), rng.choice([0.5, 1, 1, 2], buyers)
    floors = rng.choice([0, 0.1, 0.2, 0.7, 1], buyers) * (rng.random() < 0.7)
    caps = rng.choice([0.2, 0.7, 1, 2, np.inf, np.inf], sellers)
    allowed = rng.random((buyers, sellers)) < 0.9
    open_pairs = allowed & (floors[:, None] <= caps)
    lower = np.where(open_pairs, floors[:, None], 0)
    upper = np.where(open_pairs, caps, 0)
    offers = []
    for least, most in zip(lower.T, upper.T, strict=True):
        mixed = np.where(rng.random(buyers) < 0.5, least, most)
        capacity = round(rng.choice([least.sum(), least.sum(), most.sum(), mixed.sum(), least.sum() + 0.3, np.inf]), 9)
        costs = [rng.choice(choices) for choices in ([0, 0.1, 1, 1], [0, 0, 0.3], [0, 0, 1, 2], [2, 2, 1.8, 3])]
        offers.append(Seller(*costs, 5.0 if capacity == np.inf and not any(costs[:3]) else capacity, least, most))
    return tastes, offers, {"max_quality": caps, "min_quality": floors, "allowed": allowed}


def best_trade(tastes, seller, capacity):
    """One seller's highest welfare, and the quantities that reach it."""
    intention, sensitivity = tastes

    def loss(q):
        own = seller.cost * np.abs(q) ** (seller.exponent - 1)
        shared = seller.congestion * q.sum()
        cost = q @ (own / seller.exponent + shared / 2 + seller.unit_cost)
        slopes = own + shared + seller.unit_cost - intention * sensitivity / (1 + sensitivity * q)
        return cost - intention @ np.log1p(sensitivity * q), slopes

    if capacity <= seller.lower.sum() + 1e-12 or (seller.lower == seller.upper).all():
        return -loss(seller.lower)[0], seller.lower
    total = LinearConstraint(np.ones(len(intention)), ub=min(capacity, 1e3))
    bounds = Bounds(seller.lower, seller.upper)
    found = minimize(loss, seller.lower, jac=True, method="SLSQP", bounds=bounds, constraints=total, tol=1e-15)
    quantities = np.where(intention > 0, found.x, seller.lower)
    # The optimiser may overstep the capacity a little, which would swamp a finite difference.
    if (excess := quantities.sum() - capacity) > 0:
        quantities -= excess * (quantities - seller.lower) / (quantities - seller.lower).sum()
    return -loss(quantities)[0], quantities


def worth_of_more(tastes, seller):
    """The slope of welfare just above the capacity, by a second-order one-sided difference."""
    if seller.capacity == 0:
        return np.nan
    now, more, most = (best_trade(tastes, seller, seller.capacity + steps * _MORE)[0] for steps in range(3))
    return (4 * more - 3 * now - most) / (2 * _MORE)


def check_market(seed, own_functions=False):
    """Hold every solver to the twin on one awkward market."""
    tastes, offers, limits = awkward_market(seed)
    buyers = LogUtility(*tastes)
    if own_functions:
        tastes = np.maximum(tastes[0], 0.3), tastes[1]
        buyers = [lambda q, a=a, b=b: a * cp.sum(cp.log1p(b * q)) for a, b in zip(*tastes, strict=True)]
    *costs, capacity, _, _ = zip(*offers, strict=True)
    market = DoubleAuction(buyers, PowerCost(*costs), capacity=capacity, **limits)
    welfare, columns = zip(*(best_trade(tastes, seller, seller.capacity) for seller in offers), strict=True)
    quantities = np.transpose(columns)
    rents = [worth_of_more(tastes, seller) for seller in offers]
    intention, sensitivity = (taste[:, None] for taste in tastes)
    values = intention * sensitivity / (1 + sensitivity * quantities)
    cost, congestion, unit_cost, exponent = map(np.array, costs)
    marginal_costs = cost * quantities.clip(0) ** (exponent - 1) + congestion * quantities.sum(axis=0) + unit_cost
    trading = quantities > 1e-3
    priced_out = ~trading & (marginal_costs + np.nan_to_num(rents) > values + 0.01)
    for solver in ("exact", "iterative", "conic"):
        solution = mo.solve(market, solver)
        assert solution.finished or (own_functions and solver == "conic"), solver
        assert solution.welfare == pytest.approx(sum(welfare), rel=1e-6, abs=1e-6), solver
        assert solution.quantities == pytest.approx(quantities, rel=2e-3, abs=1e-3), solver
        assert solution.capacity_prices == pytest.approx(rents, abs=5e-3, nan_ok=True), solver
        assert solution.buyer_prices[trading] == pytest.approx(values[trading], abs=5e-3), solver
        assert solution.seller_prices[trading] == pytest.approx(marginal_costs[trading], abs=5e-3), solver
        assert np.isnan(solution.buyer_prices[priced_out]).all(), solver
