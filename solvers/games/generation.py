"""One step of Abreu and Sannikov's algorithm: the payoffs that a polygon of promises can generate.

Profile `a` followed by the promise `w` pays `(1 - discount) g(a) + discount w`. Nobody deviates if `w` is at least the
threat, each player's worst payoff in the polygon, plus `(1 - discount) / discount` times their temptation. An extreme
payoff either repeats one profile for ever, or promises some player exactly that least amount.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mechopt.formulations.arrays import Bools, Floats, Ints
from mechopt.formulations.games.plane import hull, upper_chain

# Relative to the size of the polygon. An incentive constraint that is missed by less is met.
SLACK = 2e-14
_FOR_EVER, _CORNER = -1, -1


class Recipes(NamedTuple):
    """How each candidate for a vertex is made. A candidate keeps its `slot` from one step to the next.

    It plays `profile`, for ever or else with a promise at which the constraint of `player` binds. That promise lies on
    the side from vertex `start` to vertex `end`, or at the corner where both constraints bind.
    """

    slot: Ints
    profile: Ints
    player: Ints
    start: Ints
    end: Ints

    def of(self, slots: Ints) -> "Recipes | None":
        """The recipes for these slots, if all are still filled."""
        places = np.searchsorted(self.slot, slots).clip(max=len(self.slot) - 1)
        if not len(self.slot) or (self.slot[places] != slots).any():
            return None
        return Recipes(*(column[places] for column in self))


class Generator:
    """`payoffs` is (2, rows, columns), measured from the pure minmax point."""

    def __init__(self, payoffs: Floats, discount: float) -> None:
        self.discount, self._shape = discount, payoffs.shape[1:]
        self._payoffs = payoffs.reshape(2, -1).T
        gains = np.stack([own.max(axis=player, keepdims=True) - own for player, own in enumerate(payoffs)])
        self._premiums = gains.reshape(2, -1).T * ((1 - discount) / max(discount, 1e-200))
        # The finest payoff sets the scale of a polygon that shrinks to the minmax point.
        self._least_size = np.array([np.abs(own[own != 0]).min(initial=1.0) for own in payoffs])
        self._steady: tuple[Bools, Ints] = (np.zeros(len(self._payoffs), dtype=bool), np.zeros(0, dtype=int))

    def size(self, polygon: Floats) -> Floats:
        """The scale of each player's payoffs in a polygon, against which errors are measured."""
        return np.asarray(np.maximum(np.abs(polygon).max(axis=0), self._least_size))

    def recipes(self, polygon: Floats) -> Recipes:
        floors, slack = polygon.min(axis=0) + self._premiums, SLACK * self.size(polygon)
        within = np.flatnonzero((floors <= polygon.max(axis=0) + slack).all(axis=1))
        parts = [part for player in (0, 1) for part in self._binding(polygon, player, within, floors[within], slack)]
        steady = (self._payoffs >= floors - slack).all(axis=1)
        if not np.array_equal(steady, self._steady[0]):
            self._steady = steady, np.sort(np.flatnonzero(steady)[hull(self._payoffs[steady])])
        profiles = self._steady[1]
        none = np.full(len(profiles), _FOR_EVER)
        parts.append(Recipes(4 * max(self._shape) + profiles, profiles, none, none, none))
        return Recipes(*map(np.concatenate, zip(*parts, strict=True)))

    def follow(self, recipes: Recipes, polygons: NDArray[Any]) -> NDArray[Any]:
        """The payoffs that the recipes make from each of `polygons`, (..., vertices, 2), which may be complex."""
        _, profile, player, start, end = recipes
        worst = polygons.real.reshape(-1, *polygons.shape[-2:])[0].argmin(axis=0)
        promises = polygons[..., worst, [0, 1]][..., None, :] + self._premiums[profile]
        on_side = np.flatnonzero(start != _CORNER)
        own, start, end = player[on_side], start[on_side], end[on_side]
        run = polygons[..., end, own] - polygons[..., start, own] + (start == end)
        rise = polygons[..., end, 1 - own] - polygons[..., start, 1 - own]
        along = promises[..., on_side, own] - polygons[..., start, own]
        promises[..., on_side, 1 - own] = polygons[..., start, 1 - own] + along / run * rise
        now = self._payoffs[profile]
        return np.where(player[:, None] == _FOR_EVER, now, (1 - self.discount) * now + self.discount * promises)

    def _binding(self, polygon: Floats, player: int, profiles: Ints, floors: Floats, slack: Floats) -> list[Recipes]:
        """Where a player's constraint binds, their payoff depends only on the other's action.

        So for each such action only the profiles that are best and worst for the other player can give a vertex.
        """
        other = 1 - player
        x, y, cuts = polygon[:, player], polygon[:, other], floors[:, player]
        top, bottom = _heights(x, y, cuts, slack[player]), _heights(x, -y, cuts, slack[player])
        allowed = np.flatnonzero(top[0] >= floors[:, other] - slack[other])
        cornered = -bottom[0] < floors[:, other]
        lowest = (
            np.where(cornered, -floors[:, other], bottom[0]),
            np.where(cornered, _CORNER, bottom[1]),
            np.where(cornered, _CORNER, bottom[2]),
        )
        chosen = profiles[allowed]
        actions, now = np.unravel_index(chosen, self._shape)[other], self._payoffs[chosen, other]
        parts = []
        for side, (heights, start, end) in enumerate((top, lowest)):
            worth = (1 - 2 * side) * (1 - self.discount) * now + self.discount * heights[allowed]
            best = np.full(max(self._shape), -np.inf)
            np.maximum.at(best, actions, worth)
            winners = np.flatnonzero(worth == best[actions])
            slots, first = np.unique(actions[winners], return_index=True)
            picked = allowed[winners[first]]
            slots = slots + (2 * player + side) * max(self._shape)
            parts.append(Recipes(slots, profiles[picked], np.full(len(slots), player), start[picked], end[picked]))
        return parts


def _heights(x: Floats, y: Floats, cuts: Floats, slack: float) -> tuple[Floats, Ints, Ints]:
    """The top of a polygon at each cut, and the ends of the side that it is on.

    Rounding can tilt an upright side, so a cut within `slack` of some vertices takes the highest of them.
    """
    chain = upper_chain(x, y)
    xs, ys = x[chain], y[chain]
    first, last = (
        np.searchsorted(xs, cuts - slack).clip(max=len(xs) - 1),
        np.searchsorted(xs, cuts + slack, "right") - 1,
    )
    near = first <= last
    highest = np.clip(ys.argmax(), first, last)
    heights = np.where(near, ys[highest], np.interp(cuts, xs, ys))
    return heights, chain[np.where(near, highest, last)], chain[np.where(near, highest, first)]
