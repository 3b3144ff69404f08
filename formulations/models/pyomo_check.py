"""Whether the values in a Pyomo model are its optimum. A model keeps no record of why its solver stopped."""

from typing import Any

import numpy as np
from pyomo.common.errors import InvalidConstraintError, InvalidExpressionError
from pyomo.repn.plugins.standard_form import LinearStandardFormCompiler
from scipy.optimize import Bounds, LinearConstraint, milp

_SECONDS = 5.0
_SOLVERS_GAP = 2e-4  # Twice the gap at which MIP solvers stop by default.
_BREACH = 1e-5


def evidence_of_stopping(model: Any) -> str | None:
    """A broken constraint, or a better solution from a short search of the model as the user has changed it."""
    try:
        form = LinearStandardFormCompiler().write(model)
    except (InvalidConstraintError, InvalidExpressionError, ValueError):  # It is not linear.
        return None
    if form.c.shape[0] != 1 or not form.columns:
        return None
    costs = form.c.toarray()[0]
    limits = np.array(form.rhs, dtype=float)
    lower = np.array([-np.inf if variable.lb is None else variable.lb for variable in form.columns], dtype=float)
    upper = np.array([np.inf if variable.ub is None else variable.ub for variable in form.columns], dtype=float)
    held = np.array([variable.value or 0.0 for variable in form.columns], dtype=float).clip(lower, upper)
    excess = form.A @ held - limits
    if (excess > _BREACH * (1 + abs(form.A) @ np.maximum(np.abs(held), 1))).any():
        return f"its values break a constraint by {excess.max():.3g}"
    largest = np.abs(costs).max() or 1.0
    found = milp(
        costs / largest,
        constraints=LinearConstraint(form.A, -np.inf, limits),
        bounds=Bounds(lower, upper),
        integrality=[variable.is_integer() for variable in form.columns],
        options={"time_limit": _SECONDS},
    )
    if found.x is None:
        return None
    gain = float(costs @ (held - found.x))
    if gain <= _SOLVERS_GAP * abs(costs @ found.x) + _BREACH * largest:
        return None
    return f"another solution is better by {gain:.3g}"
