"""The welfare optimum of a double auction, for a planner who knows every utility and cost."""

import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import InputError, NotApplicableError, SolverError, TooLargeError
from mechopt.formulations.markets.double_auction import DoubleAuction
from mechopt.formulations.markets.welfare_model import WelfareModel
from mechopt.solvers.base import Deadline
from mechopt.solvers.markets.conditions import optimum, welfare_ceiling
from mechopt.solvers.markets.iterative import Iterative
from mechopt.solvers.markets.timed import Timed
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


def _judged(market: DoubleAuction, quantities: Floats, bound: float) -> Status:
    return "optimal" if bound - market.welfare(quantities) <= GAP * abs(bound) else "approximate"


class Conic(Timed):
    """The CVXPY model, solved by Clarabel, with prices from its duals."""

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


class Exact(Timed):
    """The first-order conditions for built-in functions. For others, the conic model refined until those hold."""

    def clear(self, market: DoubleAuction) -> Trade:
        if market.built_in is None:
            return self._refined(market)
        buyers, sellers = market.built_in
        found = optimum(buyers, sellers, market.limits)
        q, bound = found.quantities, welfare_ceiling(buyers, sellers, market.limits, found.surcharges)
        prices = buyers.marginals(q), sellers.marginals(q), found.capacity_prices
        return Trade(q, *prices, _judged(market, q, bound), "first-order conditions", bound)

    def _refined(self, market: DoubleAuction) -> Trade:
        deadline = Deadline(self.time_limit)
        try:
            conic = Conic(time_limit=self.time_limit).clear(market)
        except (SolverError, InputError):  # In awkward units, even "unbounded" may be wrong.
            refined = _auctioned(market, None, deadline)
            if refined is None or refined.status != "optimal":
                raise
            return refined
        refined = _auctioned(market, conic.quantities, deadline)
        if refined is not None and refined.status == "optimal":
            return refined
        note = "The first-order conditions could not confirm this optimum, as happens at a kink in a function."
        # Duals are the better prices at a kink, so the conic answer stands unless it is clearly worse.
        if refined is not None and np.isfinite(welfare := market.welfare(refined.quantities)):
            conic = conic if _judged(market, conic.quantities, welfare) == "optimal" else refined
        return replace(conic, notes=(note,))


def _auctioned(market: DoubleAuction, start: Floats | None, deadline: Deadline) -> Trade | None:
    """Where the auction converges, the first-order conditions hold. A function with no gradient cannot bid."""
    try:
        trade = Iterative(tolerance=1e-8, max_rounds=200, time_limit=deadline.limit()).clear(market, start)
    except (NotApplicableError, SolverError):
        return None
    status: Status = "optimal" if trade.status == "converged" else "approximate"
    return replace(trade, status=status, method="conic program, refined", history={})
