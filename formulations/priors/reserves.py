"""The expected revenue of a second-price auction of one item, at every reserve."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.priors.finite import Finite, Prior

_FULL_TABLES = 4


class SecondPriceSale:
    """At the reserve r, revenue is (r - cost) P(one value >= r) plus the integral above r of P(two values >= x)."""

    def __init__(self, priors: Iterable[Prior], joint: Finite | None, cost: float) -> None:
        self.cost = cost
        self._counts = Counter(priors)
        self._joint = joint
        grid = self._grid()
        self.reserves = np.append(cost, grid[grid > cost])
        one, _ = self._reaching(self.reserves)
        # Between neighbours that differ in the last digit, the middle must not round down onto an atom.
        middles = np.maximum((self.reserves[1:] + self.reserves[:-1]) / 2, np.nextafter(self.reserves[:-1], np.inf))
        _, two = self._reaching(middles)
        above_reserve = np.append(np.cumsum((two * np.diff(self.reserves))[::-1])[::-1], 0.0)
        self.revenues = (self.reserves - cost) * one + above_reserve

    def best_reserve(self) -> float:
        return float(self.reserves[self.revenues.argmax()])

    def _grid(self) -> Floats:
        """Every atom and lowest value, and the steps of the continuous priors, thinned where those are many."""
        tables = [prior.steps()[0] for prior in self._counts if not isinstance(prior, Finite)]
        steps = np.sort(np.concatenate([[], *tables]))[:: -max(1, len(tables) // _FULL_TABLES)]
        corners = [np.append(prior.atoms(), prior.lowest) for prior in self._counts]
        return np.unique(np.concatenate([steps, *corners]))

    def _reaching(self, points: Floats) -> tuple[Floats, Floats]:
        """The chances that at least one value, and at least two, reach each point."""
        if (joint := self._joint) is not None:
            ranked = np.sort(joint.support, axis=1)
            return joint.mapped(ranked[:, -1]).at_least(points), joint.mapped(ranked[:, -2]).at_least(points)
        reaching: Floats = np.zeros((2, len(points)))
        for prior, count in self._counts.items():
            group = np.stack([prior.at_least(points), np.zeros(len(points))])
            while count:  # The group doubles at each binary digit of the count.
                count, odd = divmod(count, 2)
                reaching = _together(reaching, group) if odd else reaching
                group = _together(group, group) if count else group
        return reaching[0], reaching[1]


def _together(first: Floats, second: Floats) -> Floats:
    """The chances of at least one and at least two in all, from those of two independent groups."""
    none = 1 - first[0]
    exactly_one = first[0] - first[1]
    return np.stack([first[0] + none * second[0], first[1] + exactly_one * second[0] + none * second[1]])
