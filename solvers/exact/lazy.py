"""The optimal mechanism of a finite problem: fold its symmetry, and add truthfulness rows as they are violated."""

from dataclasses import dataclass, replace

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.auction.design_space import DesignSpace, lottery_variable_estimate
from mechopt.formulations.auction.folding import Symmetry
from mechopt.formulations.auction.problem import Auction, readable_count
from mechopt.formulations.auction.rules import Rules
from mechopt.formulations.auction.truthfulness import Truthfulness
from mechopt.formulations.errors import NotApplicableError, SolverError, TooLargeError
from mechopt.formulations.models.blocks import Columns, Program
from mechopt.formulations.offloading.table import table_in
from mechopt.solvers.base import Ceiling, Deadline, Design
from mechopt.solvers.exact.certificate import dual_ceiling
from mechopt.solvers.exact.highs import FEASIBILITY, Session
from mechopt.solvers.progress import task

MAX_VARIABLES = 1_000_000
MAX_MIP_VARIABLES = 100_000
MAX_TABLE_SIZE = 40_000_000
MAX_TYPES = 50_000

_CONFIRMED = 1e-7
_ALL_ROWS_IN_A_MIP = 20_000


@dataclass(frozen=True)
class Unfinished:
    """What is known at a time limit: a ceiling, and perhaps a mechanism that meets every constraint."""

    upper_bound: float
    incumbent: Design | None


def plan(problem: Auction, rules: Rules) -> Symmetry:
    """The symmetry to fold by. Refuses a problem past the limits before any memory is taken."""
    if problem.profile_count is None:
        raise NotApplicableError(
            "there is no exact solver for this problem with continuous priors; "
            "use --solver learned and `mechopt bound`, or give each prior `levels`"
        )
    if max(bidder.type_count or 0 for bidder in problem.distinct_bidders) <= MAX_TYPES:
        # A deterministic optimum need not be symmetric.
        symmetry = Symmetry.of(problem, folded=not rules.deterministic)
        limit = MAX_MIP_VARIABLES if rules.deterministic else MAX_VARIABLES
        if symmetry.table_size > MAX_TABLE_SIZE:
            excess = f"a table of {readable_count(symmetry.table_size)} entries (limit {MAX_TABLE_SIZE:,})"
        elif (count := symmetry.least_variable_count + lottery_variable_estimate(problem, rules, symmetry)) > limit:
            excess = f"{count:,} variables (limit {limit:,})"
        else:
            return symmetry
    else:
        excess = f"over {MAX_TYPES:,} types for one bidder"
    raise TooLargeError(
        f"too large to solve exactly: {readable_count(problem.profile_count)} profiles need {excess}; "
        "use --solver learned and `mechopt bound`, or fewer values per item"
    )


def solve_lazily(problem: Auction, rules: Rules, deadline: Deadline) -> Design | Unfinished:
    space = DesignSpace(problem, rules, plan(problem, rules), problem.value_scale)
    return optimise(space, space.columns(), deadline)


def optimise(space: DesignSpace, columns: tuple[Columns, ...], deadline: Deadline) -> Design | Unfinished:
    """The best mechanism within the bounds of `columns`."""
    rules = space.rules
    truthfulness, limits = Truthfulness(space), space.payment_limits()
    rows = [*space.feasibility(), *space.participation()]
    lies = len(space.folding.leading_cells) * max(space.folding.index.type_counts)
    small_mip = rules.deterministic and lies <= _ALL_ROWS_IN_A_MIP
    rows.append(truthfulness.all_rows() if small_mip else truthfulness.neighbour_rows())
    # Under ex-post participation a revenue optimum seldom wants a negative payment, so those rows can wait too.
    waiting = np.isinf(limits.upper) & (rules.objective == "revenue" and not rules.interim and not rules.deterministic)
    rows.append(limits.subset(~waiting))
    session = Session(Program(rules.objective, space.objective(rules.objective), columns, tuple(rows)))

    ceiling = np.inf
    with task("Solving the MIP" if rules.deterministic else "Solving the LP") as advance:
        while True:
            run = session.run(deadline)
            proven = run.bound if run.multipliers is None else dual_ceiling(session.program, run.multipliers)
            ceiling = min(ceiling, proven * space.unit)
            if run.point is None:
                return Unfinished(ceiling, None)
            tempting, gain = truthfulness.violated_rows(run.point, 2 * FEASIBILITY)
            negative = waiting & (limits.violations(run.point) > 2 * FEASIBILITY)
            settled = not len(tempting) and not negative.any()
            if not run.finished:
                return Unfinished(ceiling, _decoded(space, run.point) if settled else None)
            if settled:
                try:
                    return _confirmed(space, run.point, max(gain, session.program.worst_violation(run.point)), ceiling)
                except SolverError:
                    if not session.start_afresh():
                        raise
            session.add(tempting)
            session.add(limits.subset(negative))
            waiting &= ~negative
            advance()


def _decoded(space: DesignSpace, point: Floats) -> Design:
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


def _confirmed(space: DesignSpace, point: Floats, violation: float, ceiling: float) -> Design:
    design = _decoded(space, point)
    reached = getattr(design, space.rules.objective)
    if not violation <= _CONFIRMED:
        raise SolverError(f"the solver's answer breaks a constraint by {violation * space.unit:.3g}")
    if not abs(ceiling - reached) <= _CONFIRMED * abs(reached) + 1e-12 * space.unit:
        raise SolverError(
            f"the solver's answer, {reached:.10g}, is not confirmed by its dual bound, {ceiling:.10g}; "
            "the values or probabilities may span too many orders of magnitude"
        )
    method = "MIP, by branch and bound" if space.rules.deterministic else "LP, confirmed from its duals"
    return replace(design, status="optimal", ceiling=Ceiling(max(ceiling, reached), method, attained=True))
