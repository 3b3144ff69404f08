"""The rows that make lying unprofitable: all of them, a first few, or those that a point violates.

In a context c, type t gains nothing from reporting s if  u(c, t) >= u(c, s) + (v_t - v_s) . x(c, s).
Dominant strategies ask this of every context, and Bayesian truthfulness of the average under t's beliefs.
A *truth* is the cell (dominant) or the type (Bayesian) that is tempted.
"""

import numpy as np

from mechopt.formulations.arrays import Bools, Floats, Ints, chunks
from mechopt.formulations.auction.design_space import DesignSpace
from mechopt.formulations.auction.folding import CellBlock
from mechopt.formulations.models.blocks import Rows, concatenate

_LIES_PER_ROUND, _NEAR = 2, 0.02


class Truthfulness:
    """The truthfulness rows of a design space."""

    def __init__(self, space: DesignSpace) -> None:
        self._groups = [_GroupLies(space, block) for block in space.folding.blocks]

    def all_rows(self) -> Rows:
        return concatenate([group.rows(*group.all_lies()) for group in self._groups])

    def neighbour_rows(self) -> Rows:
        """Lies that lower the report by one step."""
        return concatenate([group.rows(*group.small_lies()) for group in self._groups])

    def violated_rows(self, point: Floats, tolerance: float) -> tuple[list[Rows], float]:
        """Blocks of each truth's most telling lies at `point`, and the largest gain from any lie."""
        found = [group.best_lies(point, tolerance) for group in self._groups]
        pairs = zip(self._groups, found, strict=True)
        return [group.rows(truths, lies) for group, (truths, lies, _) in pairs if len(truths)], max(
            gain for _, _, gain in found
        )


class _GroupLies:
    def __init__(self, space: DesignSpace, block: CellBlock) -> None:
        self.space, self.block = space, block
        self.values = block.types.values / space.unit
        self.count = len(block.types)
        self.bayesian = space.rules.ic == "bic"
        leading = space.folding.leading_cells
        cells = np.sort(leading[(leading >= block.start) & (leading < block.cells.stop)]) - block.start
        # Every orbit of types has a member among the leading cells, so these truths cover all the others.
        self.truths: Ints = np.unique(cells % self.count) if self.bayesian else cells

    def allowed(self, types: Ints, lies: Ints) -> Bools:
        return np.asarray((types != lies) & self.block.types.may_report(types, lies))

    def all_lies(self) -> tuple[Ints, Ints]:
        truths, lies = np.nonzero(self.allowed(self.truths[:, None] % self.count, np.arange(self.count)))
        return self.truths[truths], lies

    def small_lies(self) -> tuple[Ints, Ints]:
        reports = self.block.types.reports
        lower = np.tile(np.arange(self.count)[:, None], reports.shape[1])
        for axis in range(reports.shape[1]):
            others = np.column_stack([np.delete(reports, axis, axis=1), self.block.types.tasks])
            order = np.lexsort([reports[:, axis], *others.T])
            in_line = (others[order[1:]] == others[order[:-1]]).all(1)
            lower[order[1:][in_line], axis] = order[:-1][in_line]
        types = self.truths % self.count
        truths, axes = np.nonzero(lower[types] != types[:, None])
        return self.truths[truths], lower[types[truths], axes]

    def best_lies(self, point: Floats, tolerance: float) -> tuple[Ints, Ints, float]:
        allocation, utility = (part[self.block.cells] for part in self.space.outcomes(point))
        allocation, utility = allocation.reshape(-1, *self.values.shape), utility.reshape(-1, self.count)
        # One matrix product then gives the worth of every menu entry to every type.
        menus = np.concatenate([allocation, (utility - (allocation * self.values).sum(2))[..., None]], axis=2)
        tastes = np.column_stack([self.values, np.ones(self.count)])
        beliefs = self.space.beliefs(self.block) if self.bayesian else None
        keep, squares = min(_LIES_PER_ROUND, self.count), (self.values**2).sum(1)
        truths, lies, worst = [], [], 0.0
        for part in chunks(len(self.truths), menus[0].size):
            contexts, types = np.divmod(self.truths[part], self.count)
            faced = menus[contexts] if beliefs is None else np.tensordot(beliefs[:, types].T, menus, 1)
            worth = (faced @ tastes[types][..., None])[..., 0]
            gains = worth - worth[np.arange(len(types)), types][:, None]
            gains[~self.allowed(types[:, None], np.arange(self.count))] = 0.0
            worst = max(worst, float(gains.max()))
            tempted = np.flatnonzero(gains.max(1) > tolerance)
            # Far lies are mostly chains of near ones, and so are ruled out with them.
            own = self.values[types[tempted]]
            distances = np.sqrt(np.abs(squares[types[tempted], None] + squares - 2 * own @ self.values.T))
            slopes = np.where(gains[tempted] > tolerance, gains[tempted] / (distances + _NEAR), 0.0)
            best = np.argpartition(-slopes, keep - 1, axis=1)[:, :keep]
            row, rank = np.nonzero(np.take_along_axis(slopes, best, 1))
            truths.append(self.truths[part][tempted[row]])
            lies.append(best[row, rank])
        return np.concatenate(truths), np.concatenate(lies), worst

    def rows(self, truths: Ints, lies: Ints) -> Rows:
        space, block, types = self.space, self.block, truths % self.count
        weight: Floats
        if self.bayesian:
            first = block.start + np.arange(block.contexts)[:, None] * self.count
            weight = space.beliefs(block)[:, types]
            labels = np.column_stack([np.full(len(types), block.bidder), types, lies])
        else:
            first, weight = block.start + truths - types, np.ones(len(truths))
            labels = np.column_stack([space.folding.places(first + types), lies])
        rows = np.arange(len(truths))
        rent = weight[..., None] * (self.values[types] - self.values[lies])
        matrix = space.matrix(rows, first + types, 0.0, weight) - space.matrix(rows, first + lies, rent, weight)
        return Rows.between("truthfulness", labels, matrix, 0.0, np.inf)
