"""The welfare optimum for logarithmic utility and power cost, straight from its first-order conditions."""

from dataclasses import replace

import numpy as np

from mechopt.formulations.arrays import LARGEST_AMOUNT, Floats
from mechopt.formulations.markets.double_auction import Limits
from mechopt.formulations.markets.traders import LogUtility, PowerCost
from mechopt.solvers.markets.balance import Balance, balance

_CLASSES = 16
_ROUGH_PAIRS = 100_000


def pair_optimum(a: Floats, b: Floats, c: Floats, n: Floats, price: Floats) -> Floats:
    """The q >= 0 that maximises a ln(1 + b q) - c q^n / n - price q. It is infinite if nothing checks it."""
    with np.errstate(all="ignore"):
        margin = np.maximum(a * b - price, 0)
        if (n == 2).all():
            linear = c + price * b
            return np.asarray(np.fmax(2 * margin / (linear + np.sqrt(linear * linear + 4 * b * c * margin)), 0))
        # The log of marginal cost over marginal utility is convex in ln q, so Newton's method descends to its root.
        q = np.fmin(np.fmin((margin / c) ** (1 / (n - 1)), (a / c) ** (1 / n)), margin / (price * b))
        q = np.where(margin > 0, q, 0.0)
        for _ in range(100):
            own = c * q ** (n - 1)
            excess = np.log1p(b * q) + np.log((own + price) / (a * b))
            step = np.where(excess > 2e-15, excess / (b * q / (1 + b * q) + (n - 1) * own / (own + price)), 0)
            if not (step := np.nan_to_num(step, posinf=0)).max() > 1e-15:
                break
            q = q * np.exp(-step)
        return q


def _demand(surcharge: Floats, *data: Floats) -> tuple[Floats, Floats]:
    a, b, c, n, unit_cost, lower, upper = data
    free = pair_optimum(a, b, c, n, unit_cost + surcharge)
    curvature = a * (b / (1 + b * free)) ** 2 + (c if (n == 2).all() else c * (n - 1) * free ** (n - 2))
    return free.clip(lower, upper), np.where((free > lower) & (free < upper), 1 / curvature, 0)


def _data(buyers: LogUtility, sellers: PowerCost, limits: Limits) -> list[Floats]:
    tastes = buyers.intention[:, None], buyers.sensitivity[:, None]
    return [*tastes, sellers.cost, sellers.exponent, sellers.unit_cost, limits.lower, limits.upper]


def optimum(buyers: LogUtility, sellers: PowerCost, limits: Limits, guess: Floats | None = None) -> Balance:
    """Utility is a sum over sellers, so each seller's market is a search for one number: its surcharge."""
    if guess is None:
        guess = np.full(len(sellers), (buyers.intention * buyers.sensitivity).max() / 2)
    return balance(_demand, _data(buyers, sellers, limits), sellers.congestion, limits.capacity, guess)


def welfare_ceiling(buyers: LogUtility, sellers: PowerCost, limits: Limits, surcharges: Floats) -> float:
    """Weak duality: whatever the surcharges, let each pair trade freely at them, and each seller choose its total."""
    with np.errstate(all="ignore"):
        wanted = _demand(surcharges, *_data(buyers, sellers, limits))[0]
        offered = np.where(surcharges > 0, np.minimum(limits.capacity, surcharges / sellers.congestion), 0)
    charged = replace(sellers, congestion=np.zeros(len(sellers)))
    rents = surcharges * (offered - wanted.sum(axis=0)) - sellers.congestion / 2 * offered**2
    return float(buyers.values(wanted).sum() - charged.values(wanted).sum() + rents.sum())


def rough_ceiling(buyers: LogUtility, sellers: PowerCost, limits: Limits) -> float:
    """A ceiling that costs little more than a look at the limits.

    Buyers are put in a few classes of one size, and each is made as keen and as free as any of its class. Alike buyers
    then trade alike, so one stands for each class. That can only raise welfare.
    """
    size = -(-len(buyers) // max(1, min(_CLASSES, _ROUGH_PAIRS // len(sellers))))
    ranked = np.argsort(buyers.intention)
    starts = np.arange(0, len(buyers), size)
    keenest = LogUtility(*(np.maximum.reduceat(taste[ranked], starts) for taste in vars(buyers).values()))
    shape = len(starts), len(sellers)
    shared = Limits(np.zeros(shape), np.broadcast_to(limits.upper.max(axis=0), shape), limits.capacity / size)
    crowded = replace(sellers, congestion=np.minimum(sellers.congestion * size, LARGEST_AMOUNT))
    return size * welfare_ceiling(keenest, crowded, shared, optimum(keenest, crowded, shared).surcharges)
