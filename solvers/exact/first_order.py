"""A large LP by a first-order method, which gains rows as it goes and always holds a proven ceiling."""

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.auction.design_space import DesignSpace
from mechopt.solvers.base import Deadline, Design
from mechopt.solvers.exact.answers import CONFIRMED, Unfinished, confirmed, decoded, within_gap
from mechopt.solvers.exact.certificate import dual_ceiling
from mechopt.solvers.exact.halpern import Halpern
from mechopt.solvers.exact.highs import FEASIBILITY
from mechopt.solvers.exact.lazy_rows import LazyRows
from mechopt.solvers.exact.repair import priced_ceiling, repair
from mechopt.solvers.exact.simplex import optimise
from mechopt.solvers.progress import task

STALLED_GAP = 1e-5
"""The gap that is accepted, unless another was asked for, once the last digits come too slowly."""

# The simplex method slows with the number of types far more than with that of profiles.
_LEAST_COLUMNS, _LEAST_SIZE = 20_000, 1e8
_FIRST_STEPS, _GROWTH, _MOST_STEPS = 100, 1.15, 1_000
# Below STALLED_GAP, each further digit must come within this factor of the steps so far, unless steps are cheap.
_PATIENCE, _CHEAP_WORK = 1.4, 1e9
_MOST_STEPS_IN_ALL = 100_000
# Neighbouring types' utilities differ by a small step in value times a share, so their errors are smaller.
_UTILITY_SIZE = 0.07
_SLACK_TO_DROP = 1e-3
_GAP_AFTER_PRICING = 0.2  # About what `priced_ceiling` leaves of the gap.
# Under a time limit, a first repair shows how long to set aside for the last.
_SHARE_BEFORE_REPAIR, _LEAST_SECONDS = 0.3, 0.5


def suits(space: DesignSpace) -> bool:
    """Whether a rough point can be repaired, and the LP is large enough for this method to beat the simplex."""
    columns = space.column_count
    large = columns >= _LEAST_COLUMNS and columns * max(space.folding.index.type_counts) ** 2 >= _LEAST_SIZE
    return large and space.separable and not space.rules.deterministic


def approach(space: DesignSpace, deadline: Deadline, gap: float | None) -> Design | Unfinished:
    """The optimum, or a mechanism within the relative `gap` of it, or what is known when time runs out."""
    search, stepping = _Search(space, gap), deadline.share(_SHARE_BEFORE_REPAIR)
    steps, worth_repair, milestone, stalled_at = float(_FIRST_STEPS), (gap or 0.0) / 2, STALLED_GAP, np.inf
    with task("Solving the LP") as advance:
        while search.method.steps < _MOST_STEPS_IN_ALL:
            breach, error = search.advance(int(steps), stepping)
            if breach <= 2 * FEASIBILITY and search.confirms(search.method.point):
                return confirmed(space, search.method.point, breach, search.ceiling * space.unit)
            if error <= milestone:
                milestone = error / 10
                stalled_at = max(_PATIENCE * search.method.steps, _CHEAP_WORK / space.column_count)
            if stepping.passed:
                before = deadline.left
                answer, reserve = search.repaired(deadline), 1.5 * (before - deadline.left)
                if deadline.left <= 2 * reserve or deadline.left < _LEAST_SECONDS:
                    return answer
                stepping = Deadline(deadline.left - reserve)
            elif error <= worth_repair or search.method.steps >= stalled_at:
                if isinstance(answer := search.repaired(deadline), Design):
                    return answer
                worth_repair, stalled_at = min(worth_repair, error / 3), stalled_at * _PATIENCE
            steps = min(steps * _GROWTH, _MOST_STEPS)
            advance()
    if isinstance(near := search.repaired(deadline), Design):
        return near
    if isinstance(exact := optimise(space, space.columns(), deadline), Design):
        return exact
    return Unfinished(min(near.upper_bound, exact.upper_bound), near.incumbent)


class _Search:
    def __init__(self, space: DesignSpace, gap: float | None) -> None:
        folding = space.folding
        self.space, self.lazy, self.ceiling, self.breach = space, LazyRows(space), np.inf, np.inf
        self.gap, self.enough = STALLED_GAP if gap is None else gap, gap or CONFIRMED
        self.feasible: Floats | None = None
        sizes, masses = np.ones(space.column_count), np.empty(space.column_count)
        sizes[folding.utility_column] = _UTILITY_SIZE
        # A profile that never occurs still passes on the rents of those that do.
        mass = np.where(folding.mass > 0, np.maximum(folding.mass, 1e-100), 0.1 * folding.mass.mean())
        masses[folding.allocation_column], masses[folding.utility_column] = mass[:, None], mass
        self.method = Halpern(self.lazy.first_program(space.columns()), sizes, masses)

    def advance(self, steps: int, deadline: Deadline) -> tuple[float, float]:
        """Take steps and renew the rows. Returns the worst breach of any row, and about the gap after a repair."""
        method = self.method
        method.run(steps, deadline)
        program, point = method.program, method.point
        self.ceiling = min(self.ceiling, latest := dual_ceiling(program, method.multipliers))
        breaches = np.concatenate([rows.violations(point) for rows in program.rows]).clip(0)
        # A breach no larger than those of the rows in hand is only noise, and chasing it would multiply the rows.
        lacking, worst = self.lazy.violated(program, point, max(FEASIBILITY, float(np.quantile(breaches, 0.999))))
        unearned = float(np.abs(method.multipliers) @ breaches)
        method.weigh_errors(unearned, abs(latest - float(program.objective @ point)))
        error = _GAP_AFTER_PRICING * abs(self.gap_at(point)) + unearned / max(self.ceiling, 1e-12)
        for rows in lacking:
            method.add(rows)
        method.drop_idle("truthfulness", _SLACK_TO_DROP)
        return max(worst, float(breaches.max())), error

    def gap_at(self, point: Floats) -> float:
        return float(self.ceiling - self.method.program.objective @ point) / max(self.ceiling, 1e-12)

    def confirms(self, point: Floats) -> bool:
        return abs(self.gap_at(point)) <= 0.9 * CONFIRMED

    def repaired(self, deadline: Deadline) -> Design | Unfinished:
        """The best feasible mechanism so far, as a `Design` only if it is within the gap."""
        space, program = self.space, self.method.program
        if (point := repair(space, program, self.method.point, deadline)) is not None:
            breach = max(program.worst_violation(point), self.lazy.violated(program, point, np.inf)[1])
            if breach <= CONFIRMED and (self.feasible is None or self.gap_at(point) < self.gap_at(self.feasible)):
                self.feasible, self.breach = point, breach
        if self.feasible is None:
            return Unfinished(self.ceiling * space.unit, None)
        if self.gap_at(self.feasible) > self.enough:
            self.ceiling = min(self.ceiling, priced_ceiling(space, program, self.method.multipliers, deadline))
        if self.confirms(self.feasible):
            return confirmed(space, self.feasible, self.breach, self.ceiling * space.unit)
        if self.gap_at(self.feasible) <= self.gap:
            return within_gap(space, self.feasible, self.ceiling * space.unit)
        return Unfinished(self.ceiling * space.unit, decoded(space, self.feasible))
