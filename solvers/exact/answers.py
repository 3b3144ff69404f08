"""From a point of the LP to a mechanism, and to what can be claimed of it."""

from dataclasses import dataclass, replace

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.auction.design_space import DesignSpace
from mechopt.formulations.errors import SolverError
from mechopt.formulations.offloading.table import table_in
from mechopt.solvers.base import Ceiling, Design

CONFIRMED = 1e-7
"""An answer is optimal once its breaches, and its relative gap to the dual bound, are this small."""


@dataclass(frozen=True)
class Unfinished:
    """What is known short of the optimum: a ceiling, and perhaps a mechanism that meets every constraint."""

    upper_bound: float
    incumbent: Design | None


def decoded(space: DesignSpace, point: Floats) -> Design:
    """The mechanism at a point, with its revenue and welfare summed from its own table."""
    mechanism, folding = space.decode(point), space.folding
    table = table_in(mechanism)
    assert table is not None
    cost, worth = (
        folding.probabilities @ np.einsum("pij,pij->p", table.allocation, per_cell[folding.cell_at])
        for per_cell in (space.costs * space.unit, folding.values)
    )
    revenue = folding.probabilities @ table.payments.sum(1) - cost
    method = "MIP" if space.rules.deterministic else "LP"
    return Design(mechanism, "time_limit", method, revenue=float(revenue), welfare=float(worth - cost))


def confirmed(space: DesignSpace, point: Floats, violation: float, ceiling: float) -> Design:
    design = decoded(space, point)
    reached = getattr(design, space.rules.objective)
    if not violation <= CONFIRMED:
        raise SolverError(f"the solver's answer breaks a constraint by {violation * space.unit:.3g}")
    if not abs(ceiling - reached) <= CONFIRMED * abs(reached) + 1e-12 * space.unit:
        raise SolverError(
            f"the solver's answer, {reached:.10g}, is not confirmed by its dual bound, {ceiling:.10g}; "
            "the values or probabilities may span too many orders of magnitude"
        )
    method = "MIP, by branch and bound" if space.rules.deterministic else "LP, confirmed from its duals"
    return replace(design, status="optimal", ceiling=Ceiling(max(ceiling, reached), method, attained=True))


def within_gap(space: DesignSpace, point: Floats, ceiling: float) -> Design:
    """The mechanism at a feasible point that a ceiling shows to be near enough to the optimum."""
    return replace(decoded(space, point), status="within_gap", ceiling=Ceiling(ceiling, "dual bound"))
