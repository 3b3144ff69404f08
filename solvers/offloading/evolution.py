"""Tuning offloading mechanisms by evolution strategies.

An assignment jumps as prices move, so there is no gradient to follow. Each step instead runs the real mechanism at two
opposite random changes of its parameters, on the same rounds, and moves towards the better.
Every mechanism on the way is truthful, so there is no smoothed objective that could be gamed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import cos, pi

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.auction.rules import Objective
from mechopt.formulations.auction.sampling import Profiles, Sampler
from mechopt.formulations.mechanisms.base import Mechanism
from mechopt.formulations.offloading.mechanism import OffloadingMechanism
from mechopt.formulations.offloading.problem import Offloading
from mechopt.solvers.audit.tally import all_profiles, net_revenue, net_welfare
from mechopt.solvers.base import Deadline, Design
from mechopt.solvers.offloading.families import Family, Market, Parameters

_POOLED_BIDS, _BATCH_BIDS, _JUDGED_BIDS = 1 << 22, 1 << 14, 1 << 20
_LISTED_PROFILES = 2048
_HEAT_STEPS, _FINAL_STEPS = 120, 900
_SWEPT_PARAMETERS, _MOVES = 60, (0.015, 0.05, 0.15, 0.4)


@dataclass
class _Entrant:
    family: Family
    parameters: Parameters
    curve: list[float] = field(default_factory=list)
    scales: Floats | float = 1.0

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parameters.values())

    def moved(self, change: Floats) -> Parameters:
        ends = np.cumsum([part.size for part in self.parameters.values()])
        pieces = zip(self.parameters.items(), np.split(change, ends[:-1]), strict=True)
        return {name: part + piece.reshape(part.shape) for (name, part), piece in pieces}


class Tournament:
    """Starts several families, and spends most of the effort on those that do best."""

    def __init__(self, problem: Offloading, objective: Objective, seed: int, effort: float, deadline: Deadline) -> None:
        self.problem, self.objective, self.effort, self.deadline = problem, objective, effort, deadline
        self.rng, size = np.random.default_rng(seed), int(np.prod(problem.shape))
        if (problem.profile_count or np.inf) <= min(_LISTED_PROFILES, 2 * _BATCH_BIDS // size):
            ((_, listed),) = all_profiles(problem)
            self.batches, self.judged = [listed], listed
        else:
            sampler, rounds = Sampler(problem), _power_of_two(_BATCH_BIDS / size, 32, 1024)
            pool = sampler.even(_power_of_two(_POOLED_BIDS / size, 256, 1 << 17), self.rng)
            pool = replace(pool, weights=pool.weights * len(pool) / rounds)
            self.batches = [pool[start : start + rounds] for start in range(0, len(pool), rounds)]
            self.judged = sampler.even(_power_of_two(_JUDGED_BIDS / size, 128, 1 << 14), self.rng)
        self.market = Market(problem, self.judged)

    def run(self, families: Sequence[Family]) -> Design:
        entrants = [e for family in families for v in family.variants(self.market) for e in self._starts(v)]
        count = _HEAT_STEPS
        while len(entrants) > 1:
            for position, entrant in enumerate(entrants):
                if count > _HEAT_STEPS or len(entrants) < 5:
                    self._sweep(entrant)
                self._climb(entrant, count, (0.06, 0.02), self.deadline.share(0.4 / (len(entrants) - position)))
            entrants, count = sorted(entrants, key=self._score, reverse=True)[: -(-len(entrants) // 3)], 2 * count
        self._sweep(best := entrants[0])
        self._climb(best, _FINAL_STEPS, (0.03, 0.003), self.deadline)
        mechanism = best.family.mechanism(self.market, best.parameters)
        return Design(mechanism, "trained", best.family.method, history={self.objective: np.array(best.curve)})

    def best_level(self, family: Family) -> Mechanism:
        """The family's plain start, with all prices moved together to the best level."""
        best = max((self._levelled(variant) for variant in family.variants(self.market)), key=self._score)
        return best.family.mechanism(self.market, best.parameters)

    def _starts(self, family: Family) -> list[_Entrant]:
        """Further offers start as discounts: mild ones, and deep ones for a small chance."""
        plain = self._levelled(family)
        if len(family.styles) < 2:
            return [plain]
        entrants = []
        for discount, cap in ((0.1, 0.1), (0.4, 0.1), (0.8, 0.2)):
            parameters = plain.moved(np.zeros(plain.size))
            for offer, style in list(enumerate(family.styles))[1:]:
                parameters[f"offer {offer} level"] -= discount + 0.1 * (style == "blind")
                parameters["caps"][offer, 0] -= cap * (style != "blind")
            entrants.append(_Entrant(family, parameters))
        return entrants

    def _levelled(self, family: Family) -> _Entrant:
        start = family.start(self.market)
        if self.deadline.passed:
            return _Entrant(family, start)

        def value(level: float) -> float:
            mechanism = family.mechanism(self.market, start | {"shared level": np.array(level)})
            return sum(self._value(mechanism, batch) for batch in self.batches[:2])

        level = max(np.linspace(-1, 0.6, 17), key=value)
        return _Entrant(family, start | {"shared level": np.array(max(level + np.linspace(-0.08, 0.08, 9), key=value))})

    def _sweep(self, entrant: _Entrant) -> None:
        """Search along each parameter in turn, and learn how far it can move before 1% is lost."""
        value = partial(self._trial, entrant, batches=self.batches[:2])
        scales, reached = np.ones(entrant.size), value(np.zeros(entrant.size))
        for axis, direction in enumerate(np.eye(entrant.size)[: round(_SWEPT_PARAMETERS * self.effort)]):
            if self.deadline.passed:
                break
            found = np.array([[value(sign * move * direction) for sign in (1, -1)] for move in _MOVES])
            losses = np.maximum.accumulate(reached - found.mean(1))
            scales[axis] = np.clip(np.interp(0.01 * abs(reached), losses, _MOVES) / 0.07, 0.2, 3)
            if found.max() > reached + 0.001 * abs(reached):
                move, side = divmod(int(found.argmax()), 2)
                entrant.parameters, reached = entrant.moved((1 - 2 * side) * _MOVES[move] * direction), found.max()
        entrant.scales = scales

    def _climb(self, entrant: _Entrant, count: int, widths: tuple[float, float], deadline: Deadline) -> None:
        """Adam on the estimated slope, as the changes narrow. It keeps the start if that is still better."""
        before = _Entrant(entrant.family, entrant.parameters)
        size, count = entrant.size, max(1, round(count * self.effort))
        momentum, square = np.zeros(size), 0.0
        for step, progress in deadline.paced("Training offloading mechanisms", count):
            width = widths[0] * (widths[1] / widths[0]) ** progress
            change, batch = self.rng.normal(size=size), self.batches[self.rng.integers(len(self.batches))]
            nudge = width / size**0.25 * change * entrant.scales
            up, down = (self._trial(entrant, sign * nudge, [batch]) for sign in (1, -1))
            momentum = 0.8 * momentum + 0.2 * (up - down) * change
            square += ((up - down) ** 2 - square) * max(0.05, 1 / (step + 1))
            rate = width * (0.03 + 0.15 * (1 + cos(pi * progress)) / 2)
            entrant.parameters = entrant.moved(rate * entrant.scales * momentum / (np.sqrt(square) + 1e-300))
            entrant.curve.append((up + down) / 2)
        entrant.parameters = max(entrant, before, key=self._score).parameters

    def _trial(self, entrant: _Entrant, change: Floats, batches: list[Profiles]) -> float:
        mechanism = entrant.family.mechanism(self.market, entrant.moved(change))
        return sum(self._value(mechanism, batch) for batch in batches)

    def _score(self, entrant: _Entrant) -> float:
        return self._value(entrant.family.mechanism(self.market, entrant.parameters), self.judged)

    def _value(self, mechanism: OffloadingMechanism, rounds: Profiles) -> float:
        net = net_revenue if self.objective == "revenue" else net_welfare
        return float(rounds.weights @ net(self.problem, rounds, mechanism.on(rounds)))


def _power_of_two(count: float, least: int, most: int) -> int:
    return 1 << int(np.log2(np.clip(count, least, most)))
