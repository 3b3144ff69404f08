"""The grids on which dual fields live, and profiles located on them."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.profiles import ProfileIndex
from mechopt.formulations.auction.symmetry import Classes, alike_bidders, alike_items, class_of
from mechopt.formulations.errors import NotApplicableError
from mechopt.solvers.bounds.axes import Axis

_MOST_CELLS, _MOST_LEVELS = 20_000, 24
_SEGMENTS, _RIVAL_LEVELS = 16, 16
_SYNERGY = 0.2


@dataclass(frozen=True)
class Points:
    """Profiles with all that a field needs, each (bidders, items, profiles). Money is in the layout's unit.

    A finite value is an interval of tails, so positions have a first axis: its upper face, then its lower one.
    If every prior is continuous that axis has length 1. `cell_ironing` has one for the two faces of the cascade's
    cell, and none if no continuous prior needs ironing.
    """

    gains: Tensor
    steps: Tensor
    ironing: Tensor
    cell_ironing: Tensor
    tails: Tensor
    slot: Tensor
    in_cell: Tensor
    segment: Tensor
    in_segment: Tensor

    def tensors(self) -> list[Tensor]:
        return [getattr(self, field.name) for field in fields(self)]


class Layout:
    """The grids on which a problem's fields live.

    A cascade's cell is a multiset of *symbols*, (class of item, level), and a *slot* is a (bidder kind, cell, symbol).
    A swirl's *segment* is a (bidder kind, item kind, rivals' level, interval of tails).
    """

    def __init__(self, problem: Auction, *, sees_rivals: bool) -> None:
        self.problem, self.unit = problem, max(m.mean for b in problem.distinct_bidders for m in b.marginals) * 2 or 1.0
        groups, lots = alike_bidders(problem), alike_items(problem)
        self.bidder_kind, self.item_kind = class_of(groups), class_of(lots)
        axis_of = {m: Axis(m) for bidder in problem.distinct_bidders for m in dict.fromkeys(bidder.marginals)}
        self.axes = [[axis_of[m] for m in problem.bidders[group[0]].marginals] for group in groups]
        self.index = _grid(self.axes, lots)
        self.item_class = class_of(self.index.groups)
        levels = self.index.type_counts
        self.first_symbol = np.cumsum([0, *levels])
        self.cuts = [[axes[g[0]].cuts(k) for g, k in zip(self.index.groups, levels, strict=True)] for axes in self.axes]
        self.nodes = [[axes[lot[0]].cuts(_SEGMENTS) for lot in lots] for axes in self.axes]
        self.has_faces = any(axis.finite for axis in axis_of.values())
        self.irons = any(axis.irons_continuously for axis in axis_of.values())
        self.rival_levels = _RIVAL_LEVELS if sees_rivals and len(problem.bidders) > 1 else 1
        self.swirl_shape = (len(groups), len(lots), self.rival_levels, _SEGMENTS)
        self._means = np.array([[axis.prior.mean for axis in self.axes[kind]] for kind in self.bidder_kind])
        self._thresholds: Floats | None = None

    @cached_property
    def cells(self) -> Ints:
        """The level of each item, (cells, items), sorted within classes."""
        return self.index.profiles()

    @cached_property
    def symbol_counts(self) -> Ints:
        symbols = self.cells + self.first_symbol[self.item_class]
        return np.asarray((symbols[..., None] == np.arange(self.first_symbol[-1])).sum(1))

    @cached_property
    def above(self) -> Ints:
        """(cells, symbols): the cell reached by raising one such item a level, or -1."""
        above = np.full(self.symbol_counts.shape, -1)
        for item, kind in enumerate(self.item_class):
            rows = np.flatnonzero(self.cells[:, item] > 0)
            raised = self.cells[rows] - (np.arange(self.problem.items) == item)
            above[rows, self.first_symbol[kind] + self.cells[rows, item]] = self.index.locate(raised)[0]
        return above

    @cached_property
    def slot_above(self) -> Ints:
        """For each (cell, symbol) in turn, the position of the one across its upper face, or one past the last."""
        symbols = self.first_symbol[-1]
        return np.where(self.above < 0, self.above.size, self.above * symbols + np.arange(symbols) - 1).ravel()

    @cached_property
    def widths(self) -> Floats:
        """(bidder kinds, symbols)."""
        return np.array([np.concatenate([np.diff(cuts) for cuts in kind]) for kind in self.cuts])

    @cached_property
    def segment_widths(self) -> Floats:
        """(bidder kinds, item kinds, segments), with 0 past the last segment of a finite prior."""
        return np.array([[np.pad(np.diff(n), (0, _SEGMENTS + 1 - len(n))) for n in kind] for kind in self.nodes])

    def points(self, tails: Floats, device: torch.device) -> Points:
        """The profiles at `tails` (bidders, items, profiles). The first call fixes the levels of the rivals' bids."""
        problem, faces = self.problem, 1 + self.has_faces
        values, levels, segment = np.empty(tails.shape), np.empty(tails.shape, int), np.empty(tails.shape, int)
        steps, ironing, ends, in_cell, in_segment = np.zeros((5, faces, *tails.shape), dtype=np.float32)
        cell_ironing = np.zeros((2 * self.irons, *tails.shape), dtype=np.float32)
        for (bidder, item), _ in np.ndenumerate(tails[..., 0]):
            at, kind = (slice(None), bidder, item), self.bidder_kind[bidder]
            axis, middle = self.axes[kind][item], tails[bidder, item]
            bins, span = axis.bins(middle), middle[None]
            if axis.finite:
                bins = np.broadcast_to(bins, middle.shape)
                span, values[bidder, item] = axis.edges[[bins, bins + 1]], axis.highs[bins]
                ironing[at] = axis.ironing[[bins, bins + 1]] / axis.masses[bins] / self.unit
            else:
                values[bidder, item] = axis.highs[bins] - (middle - axis.edges[bins]) * axis.up[bins]
            ends[at] = span
            for face, step in enumerate((axis.up, axis.down)[:faces]):
                steps[face, bidder, item] = step[bins] / self.unit
            cuts = self.cuts[kind][self.item_class[item]]
            levels[bidder, item], in_cell[at] = _place(cuts, span)
            if axis.irons_continuously:
                # The derivative of the lift times a gate that is linear between the cell's faces.
                slope = (axis.ironing[bins + 1] - axis.ironing[bins]) / axis.masses[bins]
                lift = (axis.ironing[bins] + slope * (middle - axis.edges[bins])) / np.diff(cuts)[levels[bidder, item]]
                along = in_cell[0, bidder, item]
                cell_ironing[at] = np.array([slope * (1 - along) - lift, slope * along + lift]) / self.unit
            segment[bidder, item], in_segment[at] = _place(self.nodes[kind][self.item_kind[item]], span)

        kinds = np.array(self.bidder_kind)[:, None, None]
        cell = self.index.locate(levels.transpose(0, 2, 1).reshape(-1, problem.items))[0].reshape(len(tails), 1, -1)
        slot = (
            (kinds * self.index.count + cell) * self.first_symbol[-1]
            + self.first_symbol[self.item_class, None]
            + levels
        )
        pair = kinds * self.swirl_shape[1] + np.array(self.item_kind)[:, None]
        segment += (pair * self.rival_levels + self._rivals_level(values)) * _SEGMENTS
        gains = ((values - problem.costs[:, None]) / self.unit).astype(np.float32)
        parts = (gains, steps, ironing, cell_ironing, ends, slot, in_cell, segment, in_segment)
        return Points(*(torch.as_tensor(part, device=device) for part in parts))

    def _rivals_level(self, values: Floats) -> Ints | int:
        """How strong the best rival claim to each item is. It must ignore the bidder's own values."""
        if self.rival_levels == 1:
            return 0
        problem, claims = self.problem, values
        if len(values) > 2 and problem.items > 3 and not problem.unit_demand:
            # Items sell in bundles, so a rival who likes the others too is the greater threat.
            means = self._means[..., None]
            appetite = np.maximum(values - means, 0).sum(1, keepdims=True) / (means.mean(1, keepdims=True) + 1e-300)
            claims = values + _SYNERGY * min(1, 10 / problem.items) * means * appetite
        padded = np.pad(claims, ((1, 1), (0, 0), (0, 0)))
        highest = np.maximum(np.maximum.accumulate(padded)[:-2], np.maximum.accumulate(padded[::-1])[-3::-1])
        if self._thresholds is None:
            thresholds = np.quantile(highest, np.arange(1, self.rival_levels) / self.rival_levels, axis=2)
            # Alike bidders and items share their tables, so they share the meaning of a level too.
            for axis, kinds in ((1, self.bidder_kind), (2, self.item_kind)):
                thresholds = thresholds.take([kinds.index(kind) for kind in kinds], axis)
            self._thresholds = thresholds
        level = np.zeros(values.shape, dtype=np.int8)
        for threshold in self._thresholds:
            level += highest > threshold[..., None]
        return level


def _place(cuts: Floats, span: Floats) -> tuple[Ints, Floats]:
    """The interval of `cuts` that holds each span (faces, profiles), and how far along it each face is."""
    start = span[0]
    interval = np.zeros(len(start), dtype=np.int8)
    for cut in cuts[1:-1]:  # Quicker than a binary search for so few.
        interval += start >= cut
    interval = interval.astype(np.intp)
    return interval, (span - cuts[interval]) / np.diff(cuts)[interval]


def _grid(axes: list[list[Axis]], lots: Classes) -> ProfileIndex:
    """The finest grid that fits. Unlike items share a class where that buys enough levels; the swirls part them."""

    def finest(classes: Classes) -> ProfileIndex:
        available = [min(len(k[c[0]].masses) if k[c[0]].finite else _MOST_LEVELS for k in axes) for c in classes]
        grids = (ProfileIndex(classes, [min(levels, a) for a in available]) for levels in range(_MOST_LEVELS, 0, -1))
        return next(g for g in grids if g.count <= max(1, _MOST_CELLS // len(axes) ** 0.5))

    def size(lot: tuple[int, ...]) -> float:
        return max(kind[lot[0]].prior.mean for kind in axes) or 1e-300

    def can_merge(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
        pairs = [(kind[first[0]], kind[second[0]]) for kind in axes]
        return all(
            not (a.finite or b.finite) or (a.finite and b.finite and np.array_equal(a.edges, b.edges)) for a, b in pairs
        )

    classes = sorted(lots, key=size)
    while finest(tuple(classes)).count == 1 or max(finest(tuple(classes)).type_counts) < 6:
        merges = [k for k in range(len(classes) - 1) if can_merge(classes[k], classes[k + 1])]
        if not merges:
            break
        k = min(merges, key=lambda k: size(classes[k + 1][-1:]) / size(classes[k]))
        classes[k : k + 2] = [classes[k] + classes[k + 1]]
    grid = finest(tuple(classes))
    if grid.count == 1 and any(len(axis.masses) > 1 or not axis.finite for axis in axes[0]) and len(classes) > 12:
        raise NotApplicableError("there are too many unlike items for a dual field")
    return grid
