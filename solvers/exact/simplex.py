"""The optimum by HiGHS, which resumes from its last basis each time that violated rows are added."""

import numpy as np

from mechopt.formulations.auction.design_space import DesignSpace
from mechopt.formulations.errors import SolverError
from mechopt.formulations.models.blocks import Columns
from mechopt.solvers.base import Deadline, Design
from mechopt.solvers.exact.answers import CONFIRMED, Unfinished, confirmed, decoded, within_gap
from mechopt.solvers.exact.certificate import dual_ceiling
from mechopt.solvers.exact.highs import FEASIBILITY, Session
from mechopt.solvers.exact.lazy_rows import LazyRows
from mechopt.solvers.progress import task


def optimise(
    space: DesignSpace, columns: tuple[Columns, ...], deadline: Deadline, gap: float = 0.0
) -> Design | Unfinished:
    """The best mechanism within the bounds of `columns`. A MIP may stop at a proven relative `gap`."""
    lazy = LazyRows(space)
    session, ceiling = Session(lazy.first_program(columns), gap), np.inf
    with task("Solving the MIP" if space.rules.deterministic else "Solving the LP") as advance:
        while True:
            run = session.run(deadline)
            proven = run.bound if run.multipliers is None else dual_ceiling(session.program, run.multipliers)
            ceiling = min(ceiling, proven * space.unit)
            if run.point is None:
                return Unfinished(ceiling, None)
            lacking, breach = lazy.violated(session.program, run.point, 2 * FEASIBILITY)
            if not run.finished:
                return Unfinished(ceiling, None if lacking else decoded(space, run.point))
            if not lacking:
                breach = max(breach, session.program.worst_violation(run.point))
                try:
                    return confirmed(space, run.point, breach, ceiling)
                except SolverError:
                    if breach <= CONFIRMED and 0 <= proven - session.program.objective @ run.point <= gap * proven:
                        return within_gap(space, run.point, ceiling)
                    if not session.start_afresh():
                        raise
            for rows in lacking:
                session.add(rows)
            advance()
