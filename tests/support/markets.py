"""Random markets, and optima found without the product's code."""

from itertools import product

import numpy as np
from scipy.optimize import brentq, linprog

from mechopt.markets import DoubleAuction, LogUtility, OrderBook, PowerCost


def uneven(congestion=(0.2, 0.1), **settings):
    return DoubleAuction(LogUtility([2, 3, 1.5], [1, 2, 0.8]), PowerCost([1, 1.5], congestion), **settings)


def random_market(seed, decades, shape=None, limits=False):
    """Every parameter is log-uniform over `decades` orders of magnitude."""
    rng = np.random.default_rng(seed)
    buyers, sellers = shape or rng.integers(1, 9, 2)

    def draw(count, chance=1.0, otherwise=0.0):
        return np.where(rng.random(count) < chance, 10 ** (decades * (rng.random(count) - 0.5)), otherwise)

    utility, capacity = LogUtility(draw(buyers), draw(buyers)), draw(sellers, 0.4, np.inf)
    if not limits:
        return DoubleAuction(utility, PowerCost(draw(sellers), draw(sellers, 0.8)), capacity=capacity)
    exponent = np.where(rng.random(sellers) < 0.3, rng.uniform(1.1, 12, sellers), 2)
    return DoubleAuction(
        utility,
        PowerCost(draw(sellers), draw(sellers, 0.7), draw(sellers, 0.3), exponent),
        capacity=capacity,
        max_quality=draw(sellers, 0.2, np.inf),
        min_quality=(rng.random(buyers) < 0.1) * min(capacity.min(), 1) / buyers,
        allowed=rng.random((buyers, sellers)) < 0.85,
    )


def nested_roots(market):
    """The optimal quantities for quadratic costs and capacities, by Brent's method inside Brent's method."""

    def root(falling):
        high = 1e-12
        while falling(high) > 0:
            high *= 4
        return brentq(falling, 0, high, xtol=1e-300, maxiter=2000) if falling(0) > 0 else 0.0

    def seller(c, e, capacity):
        def wanted(t):
            tastes = zip(market.buyers.intention, market.buyers.sensitivity, strict=True)
            return np.array([root(lambda q, a=a, b=b: a * b / (1 + b * q) - c * q - t) for a, b in tastes])

        return wanted(max(root(lambda t: e * wanted(t).sum() - t), root(lambda t: wanted(t).sum() - capacity)))

    return np.transpose(list(map(seller, market.sellers.cost, market.sellers.congestion, market.limits.capacity)))


def random_book(seed, whole=0.0, traders=False, most=8):
    """Small whole numbers, so that ties are common."""
    rng = np.random.default_rng(seed)
    count = rng.integers(1, most + 1)
    return OrderBook(
        rng.random(count) < 0.5,
        rng.integers(0, 5, count),
        rng.integers(-2, 8, count),
        all_or_nothing=rng.random(count) < whole,
        traders=rng.integers(0, 4, count) if traders else None,
    )


def best_welfare(book, without=None):
    """By trying every choice of the all-or-nothing orders, with SciPy's LP for the rest."""
    sizes, wholes = np.where(book.owners == without, 0, book.quantities), np.flatnonzero(book.all_or_nothing)
    signs, best = np.where(book.buying, 1, -1), 0.0
    for accepted in product((0, 1), repeat=len(wholes)):
        bounds = np.column_stack([0 * sizes, sizes])
        bounds[wholes] = (sizes[wholes] * accepted)[:, None]
        if (found := linprog(-signs * book.prices, A_eq=[signs], b_eq=[0], bounds=bounds)).success:
            best = max(best, -found.fun)
    return best
