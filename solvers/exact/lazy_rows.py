"""The LP's rows: a few to start from, and the rest as points violate them."""

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.auction.design_space import DesignSpace
from mechopt.formulations.auction.truthfulness import Truthfulness
from mechopt.formulations.models.blocks import Columns, Program, Rows

_ALL_ROWS_IN_A_MIP = 20_000


class LazyRows:
    def __init__(self, space: DesignSpace) -> None:
        self._space, self._truthfulness, self._limits = space, Truthfulness(space), space.payment_limits()

    def first_program(self, columns: tuple[Columns, ...]) -> Program:
        space, rules = self._space, self._space.rules
        lies = len(space.folding.leading_cells) * max(space.folding.index.type_counts)
        small_mip = rules.deterministic and lies <= _ALL_ROWS_IN_A_MIP
        truthfulness = self._truthfulness.all_rows() if small_mip else self._truthfulness.neighbour_rows()
        # Under ex-post participation a revenue optimum seldom wants a negative payment, so those rows can wait too.
        can_wait = rules.objective == "revenue" and not rules.interim and not rules.deterministic
        limits = self._limits.subset(np.isfinite(self._limits.upper)) if can_wait else self._limits
        rows = tuple(filter(len, (*space.feasibility(), *space.participation(), truthfulness, limits)))
        return Program(rules.objective, space.objective(rules.objective), columns, rows)

    def violated(self, program: Program, point: Floats, tolerance: float) -> tuple[list[Rows], float]:
        """Blocks that `program` lacks and `point` breaks by over `tolerance`, and its worst breach of any such row."""
        broken, gain = self._truthfulness.violated_rows(point, tolerance)
        excess = self._limits.violations(point)
        if (worst := float(excess.max(initial=0.0))) > tolerance:
            broken.append(self._limits.subset(excess > tolerance))
        return [rows for rows in map(program.missing, broken) if len(rows)], max(gain, worst)
