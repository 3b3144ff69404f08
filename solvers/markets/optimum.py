"""The welfare optimum of a double auction, for a planner who knows every utility and cost."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import InputError, NotApplicableError, SolverError, TooLargeError, require_positive
from mechopt.formulations.markets.double_auction import DoubleAuction
from mechopt.formulations.markets.welfare_model import WelfareModel
from mechopt.solvers.base import Deadline
from mechopt.solvers.markets.conditions import optimum, welfare_ceiling
from mechopt.solvers.markets.iterative import Iterative
from mechopt.solvers.markets.trade import Status, Trade

MAX_CONIC_PAIRS = 1_000_000
GAP = 1e-6

# Clarabel stalls on some markets at its default step, and others need a shorter one still.
_STEP_FRACTIONS = (0.99, 0.9, 0.7)


def ceiling(market: DoubleAuction) -> float | None:
    """A proven and tight bound on welfare. There is none for a user's own functions."""
    if market.built_in is None:
        return None
    return welfare_ceiling(*market.built_in, market.limits, optimum(*market.built_in, market.limits).surcharges)


def time_left(deadline: Deadline) -> float | None:
    """As a solver's `time_limit`, which is positive or absent."""
    return None if deadline.left == np.inf else max(deadline.left, 1e-9)


def _judged(market: DoubleAuction, quantities: Floats, bound: float) -> Status:
    return "optimal" if bound - market.welfare(quantities) <= GAP * abs(bound) else "approximate"


@dataclass(frozen=True, kw_only=True)
class Conic:
    """The CVXPY model, solved by Clarabel, with prices from its duals."""

    time_limit: float | None = None

    def __post_init__(self) -> None:
        require_positive("time_limit", self.time_limit)

    def clear(self, market: DoubleAuction) -> Trade:
        if (pairs := market.limits.lower.size) > MAX_CONIC_PAIRS:
            raise TooLargeError(f"the conic model would have {pairs:,} pairs; the limit is {MAX_CONIC_PAIRS:,}")
        import cvxpy as cp

        deadline, model = Deadline(self.time_limit), WelfareModel(market)
        settings = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), 1e-10)
        for fraction in _STEP_FRACTIONS:
            with suppress(cp.SolverError), warnings.catch_warnings(action="ignore"):
                model.problem.solve("CLARABEL", time_limit=deadline.left, max_step_fraction=fraction, **settings)
            if (status := model.problem.status) in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE):
                break
            if status in (cp.UNBOUNDED, cp.INFEASIBLE) and market.built_in is None:
                raise InputError(f"welfare has no maximum: the model is {status}; check the functions and capacities")
            if deadline.passed:
                raise SolverError("the conic solver reached the time limit with no answer; use --solver iterative")
        else:
            raise SolverError("the conic solver failed on this market; use --solver iterative")
        quantities = max(market.limits.fit(model.quantities.value), market.limits.lower, key=market.welfare)
        bound = ceiling(market)
        # The solver's own verdict is unreliable, so without a ceiling nothing is called optimal.
        verdict = "approximate" if bound is None else _judged(market, quantities, bound)
        return Trade(quantities, *model.prices(), verdict, "conic program", bound)


@dataclass(frozen=True, kw_only=True)
class Exact:
    """The first-order conditions for built-in functions. For others, the conic model refined until those hold."""

    time_limit: float | None = None

    def __post_init__(self) -> None:
        require_positive("time_limit", self.time_limit)

    def clear(self, market: DoubleAuction) -> Trade:
        if market.built_in is None:
            return self._refined(market)
        buyers, sellers = market.built_in
        found = optimum(buyers, sellers, market.limits)
        q, bound = found.quantities, welfare_ceiling(buyers, sellers, market.limits, found.surcharges)
        prices = buyers.marginals(q), sellers.marginals(q), found.capacity_prices
        return Trade(q, *prices, _judged(market, q, bound), "first-order conditions", bound)

    def _refined(self, market: DoubleAuction) -> Trade:
        deadline, found, failure = Deadline(self.time_limit), [], None
        try:
            found.append(Conic(time_limit=self.time_limit).clear(market))
        except (SolverError, InputError) as error:  # In awkward units, even "unbounded" may be wrong.
            failure = error
        with suppress(NotApplicableError, SolverError):  # A function with a kink or no gradient cannot bid.
            auction = Iterative(tolerance=1e-8, max_rounds=200, time_limit=time_left(deadline))
            refined = auction.clear(market, found[0].quantities if found else None)
            if refined.status == "converged":
                return replace(refined, status="optimal", method="conic program, refined", history={})
            found += [replace(refined, status="approximate", history={})] if found else []
        if failure is not None:
            raise failure
        best = max(found, key=lambda trade: np.nan_to_num(market.welfare(trade.quantities), nan=-np.inf))
        note = "The first-order conditions could not confirm this optimum, as happens at a kink in a function."
        return replace(found[0] if _near(market, found[0], best) else best, notes=(note,))


def _near(market: DoubleAuction, trade: Trade, best: Trade) -> bool:
    """Duals are the better prices at a kink, so the conic answer stands unless it is clearly worse."""
    return _judged(market, trade.quantities, market.welfare(best.quantities)) == "optimal"
