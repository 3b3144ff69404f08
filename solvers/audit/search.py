"""Searching for profitable lies. What it finds is a lower bound on regret."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.auction.bidder import TypePrior
from mechopt.formulations.priors.building import Prior
from mechopt.formulations.priors.finite import Finite

_LISTED_TYPES = 2048
_SWEEP, _ZOOM, _SCATTER, _BORROWED = 24, 6, 256, 48
_DEEP_SWEEP, _DEEP_PAIRS = 2048, 16_384
_RADII = 0.25 * 0.3 ** np.arange(9)
_CLIMBERS, _CLIMB_STEPS = 12, 50


@dataclass(frozen=True)
class Temptation:
    """One bidder in several situations. `truths` (situations, items + 1) ends with the budget.

    `utility` maps reports (situations, tries, items + 1) to what each is worth, and `slope`, if there is one, also
    gives the gradient in the bids. `landmarks` (situations, any, items) are bids at which outcomes may jump.
    """

    truths: Floats
    utility: Callable[[Floats], Floats]
    slope: Callable[[Floats], tuple[Floats, Floats]] | None = None
    landmarks: Floats | None = None


class LieSearch:
    """Finds one bidder's best lies, within its prior's range. Lies that paid once are tried again elsewhere."""

    def __init__(self, prior: TypePrior, rng: np.random.Generator, tolerance: float, verified: bool = True) -> None:
        self.verified_budgets = verified
        self.prior, self.rng, self.tolerance = prior, rng, tolerance
        self.axes: list[Prior] = [*prior.marginals, *([] if prior.private_budget is None else [prior.private_budget])]
        self.lists_types = (prior.type_count or np.inf) <= _LISTED_TYPES
        self._paid: list[tuple[Floats, Floats]] = []

    def tries(self, *, deep: bool) -> int:
        """About how many reports one search tries in each situation."""
        if self.lists_types:
            return len(self.prior.types)
        count = len(self.axes)
        usual = count * (2 * _SWEEP + 8 + len(_RADII) * (_ZOOM + 2)) + _SCATTER + 8 * _BORROWED
        return usual + deep * (count * _DEEP_SWEEP + _DEEP_PAIRS * (count > 1))

    def best_lies(self, temptation: Temptation, *, deep: bool = False) -> tuple[Floats, Floats]:
        """The best lie found in each situation, and its gain. `deep` adds dense sweeps, for narrow windows."""
        hunt = _Hunt(self, temptation)
        if self.lists_types:
            hunt.attempt(np.tile(self._listed, (len(hunt.best), 1, 1)))
            return hunt.best, hunt.gain
        hunt.sweep(hunt.truths, hunt.whole_range(_DEEP_SWEEP if deep else _SWEEP))
        hunt.scatter()
        if deep and len(self.axes) > 1:
            hunt.pairs()
        self._borrow(hunt)
        if temptation.slope is not None:
            hunt.climb(temptation.slope)
        hunt.sweep(hunt.best.copy(), hunt.whole_range(_SWEEP))
        self._borrow(hunt)
        for radius in _RADII:
            hunt.zoom(radius)
        self._paid.append((hunt.truths[hunt.gain > self.tolerance], hunt.best[hunt.gain > self.tolerance]))
        return hunt.best, hunt.gain

    def _borrow(self, hunt: "_Hunt") -> None:
        """Try what paid elsewhere: the whole lie, the part of it that differs from the truth, or a random part."""
        paying = hunt.gain > self.tolerance
        truths, lies = map(np.concatenate, zip((hunt.truths[paying], hunt.best[paying]), *self._paid, strict=True))
        if not len(lies):
            return
        # Each situation draws its own donors, so a rare discovery spreads.
        donors = self.rng.integers(len(lies), size=(len(hunt.best), _BORROWED))
        lie, changed = lies[donors], lies[donors] != truths[donors]
        some = self.rng.random(lie.shape) < self.rng.random((*donors.shape, 1))
        one = np.arange(lie.shape[2]) == self.rng.integers(len(self.axes), size=(*donors.shape, 1))
        own, best = hunt.truths[:, None], hunt.best[:, None]
        mixes = [lie, np.where(changed, lie, own), np.where(some, lie, best), np.where(one, lie, best)]
        hunt.attempt(np.concatenate(mixes, axis=1))

    def declared(self, reports: Floats) -> Floats:
        """Move reports onto the declared values, wherever the prior is finite."""
        whole = not self.prior.independent_items
        items = len(self.prior.marginals)
        if whole:
            reports[..., :items] = self._tree.data[self._tree.query(reports[..., :items])[1]]
        for axis, prior in enumerate(self.axes):
            if isinstance(prior, Finite) and not (whole and axis < items):
                nearest = np.searchsorted((prior.support[1:] + prior.support[:-1]) / 2, reports[..., axis])
                reports[..., axis] = prior.support[nearest]
        return reports

    @cached_property
    def _listed(self) -> Floats:
        """Types that differ only in their task make the same report."""
        return np.unique(self.prior.types.reports, axis=0)

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        types = self.prior.factors[0]
        assert isinstance(types, Finite)
        return KDTree(types.support)


class _Hunt:
    """The best lie so far in each situation, and the moves that look for a better one."""

    def __init__(self, search: LieSearch, temptation: Temptation) -> None:
        self.search, self.temptation, self.rng = search, temptation, search.rng
        self.truths, self.count = temptation.truths, len(search.axes)
        self.honest = temptation.utility(self.truths[:, None])
        self.best, self.gain = self.truths.copy(), np.zeros(len(self.truths))
        self.situations = np.arange(len(self.truths))
        self.low = np.array([axis.lowest for axis in search.axes])
        tops = [a.highest if np.isfinite(a.highest) else float(a.at_tail(np.array(1e-4))) for a in search.axes]
        self.high = np.maximum(tops, self.truths[:, : self.count])[:, None]
        if search.prior.private_budget is not None and search.verified_budgets:
            self.high[:, 0, -1] = self.truths[:, -1]
        self.span = self.high - self.low
        self._seen: list[tuple[Floats, Floats]] = []

    def attempt(self, reports: Floats) -> Floats:
        """Try reports (situations, tries, items + 1), first made admissible in place, and return their gains."""
        np.clip(reports[..., : self.count], self.low, self.high, out=reports[..., : self.count])
        gains = self.temptation.utility(self.search.declared(reports)) - self.honest
        top = gains.argmax(1)
        better = gains[self.situations, top] > self.gain
        self.best[better], self.gain[better] = reports[better, top[better]], gains[better, top[better]]
        return gains

    def around(self, centre: Floats, moved: Floats) -> Floats:
        """Reports with the searched axes at `moved` (situations, tries, axes), and the rest as in `centre`."""
        reports = np.repeat(centre[:, None], moved.shape[1], axis=1)
        reports[..., : self.count] = moved
        return reports

    def jittered(self, points: int) -> Floats:
        """Evenly spaced numbers in [0, 1], (situations, points, axes), with a new offset in each situation."""
        return (np.arange(points)[:, None] + self.rng.random((len(self.best), 1, self.count))) / points

    def whole_range(self, points: int) -> Floats:
        steps = self.jittered(points)
        spread = self.low + self.span * steps
        for axis, prior in enumerate(self.search.axes):
            if not np.isfinite(prior.highest):  # Even steps would nearly all fall in the tail.
                spread[:, ::2, axis] = prior.at_tail(steps[:, ::2, axis])
        levels = [spread, self.high, self.high - self.span]
        if (marks := self.temptation.landmarks) is not None:
            marks = self.around(self.truths, self.high.repeat(marks.shape[1], axis=1))[..., : self.count]
            marks[..., : self.truths.shape[1] - 1] = self.temptation.landmarks
            levels += [marks + 1e-6 * self.span, marks - 1e-6 * self.span]
        return np.concatenate(levels, axis=1)

    def sweep(self, centre: Floats, levels: Floats) -> None:
        """Move one axis at a time to `levels` (situations, points, axes), then the most useful ones together."""
        best_level, best_gain = np.empty((2, len(centre), self.count))
        for axis in range(self.count):
            reports = np.repeat(centre[:, None], levels.shape[1] + 1, axis=1)
            reports[:, 1:, axis] = levels[..., axis]
            gains = self.attempt(reports)
            top = gains.argmax(1)
            best_level[:, axis], best_gain[:, axis] = reports[self.situations, top, axis], gains.max(1)
        if self.count > 1:
            rank: Ints = np.argsort(np.argsort(-best_gain, axis=1), axis=1)
            together = rank[:, None] <= np.arange(1, self.count)[:, None]
            self.attempt(self.around(centre, np.where(together, best_level[:, None], centre[:, None, : self.count])))

    def scatter(self) -> None:
        """Reports anywhere, at corners, near the truth, and on the rays that shade or inflate every bid."""
        shape = (len(self.best), _SCATTER // 4, self.count)
        own, rng = self.truths[:, None, : self.count], self.rng
        anywhere = self.low + self.span * rng.random(shape)
        mixed = np.choose(rng.integers(4, size=shape), [self.low, self.high, own, anywhere[:, ::-1]])
        corners = self.low + self.span * rng.integers(2, size=shape)
        near = own + self.span * rng.normal(size=shape) * np.geomspace(0.003, 0.3, shape[1])[:, None]
        rays = self.low + (own - self.low) * 1.5 * self.jittered(shape[1] // 2)[..., :1]
        reports = self.around(self.truths, np.hstack([anywhere, mixed, corners[:, ::2], near, rays]))
        self._seen.append((reports, self.attempt(reports)))

    def pairs(self) -> None:
        """Move two axes together, over a grid of their whole range."""
        pairs = self.rng.permutation(list(combinations(range(self.count), 2)))[:64]
        side = int(np.sqrt(_DEEP_PAIRS / len(pairs)))
        for first, second in pairs:
            levels = self.low + self.span * self.jittered(side)
            reports = np.repeat(self.truths[:, None], side * side, axis=1)
            reports[..., first] = np.repeat(levels[..., first], side, axis=1)
            reports[..., second] = np.tile(levels[..., second], side)
            self.attempt(reports)

    def zoom(self, radius: float) -> None:
        """Look within `radius` of the best lie, along the axes and, for slanted edges, in random directions."""
        centre = self.best.copy()
        self.sweep(centre, centre[:, None, : self.count] + radius * self.span * (2 * self.jittered(_ZOOM) - 1))
        steps = radius * self.span * self.rng.normal(size=(len(centre), 2 * self.count, self.count))
        self.attempt(self.around(self.best, self.best[:, None, : self.count] + steps))

    def climb(self, slope: Callable[[Floats], tuple[Floats, Floats]]) -> None:
        """Gradient ascent with a step for each bid that grows until the slope turns (Rprop), from several starts."""
        reports, gains = self._seen[0]
        # The best of each kind of scattered report, since the best few overall would share one hill.
        kinds = np.array_split(np.arange(gains.shape[1]), _CLIMBERS - 2)
        starts = [reports[self.situations, kind[gains[:, kind].argmax(1)]] for kind in kinds]
        points = np.stack([self.truths, self.best, *starts], axis=1)
        items = points.shape[2] - 1
        step = np.broadcast_to(0.02 * self.span[..., :items], points[..., :items].shape)
        heading, summit, height = np.zeros(step.shape), points.copy(), np.full(points.shape[:2], -np.inf)
        for _ in range(_CLIMB_STEPS):
            worth, gradient = slope(points)
            summit[worth > height], height = points[worth > height], np.maximum(height, worth)
            agreement, heading = heading * np.sign(gradient), np.sign(gradient)
            step = np.minimum(step * np.choose(agreement.astype(int) + 1, [0.5, 1.0, 1.25]), self.span[..., :items] / 4)
            points[..., :items] = np.clip(
                points[..., :items] + step * heading, self.low[:items], self.high[..., :items]
            )
        self.attempt(summit)
