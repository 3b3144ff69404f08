"""Offloading by brute force, sharing no code with mechopt: a probability for every whole assignment that fits."""

from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import lil_array

import mechopt as mo

ENERGY = {"energy_price": 0.1, "capacitance": 1e-26}


def edge(
    values,
    requesters,
    collaborators,
    station=10.0,
    *,
    collaborator_ghz=2.0,
    frequency_ghz=1.0,
    task_mb=18.75,
    verified=False,
    **traits,
):
    group = mo.Requester(values, frequency_ghz=frequency_ghz, task_mb=task_mb, count=requesters, **traits)
    executors = {"collaborators": collaborators, "collaborator_ghz": collaborator_ghz, "base_station_ghz": station}
    return mo.Offloading(group, **executors, **ENERGY, verified_budgets=verified)


def assignments(frequencies, reachable, capacities):
    """Every assignment that fits, as a matrix of zeros and ones."""
    n, m = np.shape(reachable)
    for choice in product(range(m + 1), repeat=n):
        matrix = np.eye(m + 1)[list(choice), :m]
        if (
            (matrix <= reachable).all()
            and (matrix.sum(0)[:-1] <= 1).all()
            and (frequencies @ matrix <= np.array(capacities) + 1e-9).all()
        ):
            yield matrix


def fits(assignment, frequencies, capacities, reachable=True):
    whole = np.isin(assignment, (0, 1)).all() and (assignment <= reachable).all() and (assignment.sum(-1) <= 1).all()
    loads = np.einsum("...i,...ij->...j", np.broadcast_to(frequencies, assignment.shape[:-1]), assignment)
    return whole and (assignment.sum(-2)[..., :-1] <= 1).all() and (loads <= np.array(capacities) + 1e-9).all()


@dataclass(frozen=True)
class Small:
    """Every list holds equally likely outcomes, except `reach`, `capacities` and `prices`, which go by executor."""

    requesters: int
    values: list
    budgets: list
    frequencies: list
    reach: list
    capacities: list
    prices: list

    def problem(self, unit=1.0, verified=False):
        budget = mo.Finite(np.multiply(self.budgets, unit)) if len(self.budgets) > 1 else self.budgets[0] * unit
        traits = {"budget": budget, "frequency_ghz": mo.Finite(self.frequencies), "task_mb": 20, "reach": self.reach}
        return mo.Offloading(
            mo.Requester(mo.Finite(np.multiply(self.values, unit)), count=self.requesters, **traits),
            collaborators=len(self.reach),
            collaborator_ghz=self.capacities[:-1],
            base_station_ghz=self.capacities[-1],
            energy_price=np.multiply(self.prices, unit),
            capacitance=1e-26,
            verified_budgets=verified,
        )

    def types(self):
        """(values, budget, frequency, reachable) and its probability."""
        coins = [[(1, p), (0, 1 - p)][: 1 + (p < 1)] for p in self.reach]
        rest = list(product(product(self.values, repeat=len(self.prices)), self.budgets, self.frequencies))
        return [
            ((*own, (*(r for r, _ in flips), 1)), prod(p for _, p in flips) / len(rest))
            for own in rest
            for flips in product(*coins)
        ]


def random_small(seed):
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    requesters, collaborators = pick((2, 1), (2, 1), (3, 1), (3, 0), (2, 2), (4, 0))
    extras = rng.permutation(3) < (1 if requesters * (collaborators + 1) > 4 else 2)
    return Small(
        requesters,
        pick([0.5, 1.0], [0.3, 1.2]),
        [0.4, 2.0] if extras[0] else pick([0.7], [5.0]),
        pick([0.6, 1.2], [0.5, 0.9]) if extras[1] or not collaborators else [pick(0.7, 1.0)],
        [0.6 if extras[2] else 1.0] * collaborators,
        [*(pick(1.0, 2.0) for _ in range(collaborators)), pick(1.3, 1.3, 1.8)],
        [*[0.1] * collaborators, pick(0.1, 0.2)],
    )


def optimum(small, objective="revenue", deterministic=False, ic="dsic"):
    types, n = small.types(), small.requesters
    profiles, size, gain, upper, whole = {}, 0, [], [], []
    for profile in product(range(len(types)), repeat=n):
        values, budgets, frequencies, reachable = map(np.array, zip(*(types[t][0] for t in profile), strict=True))
        options, chance = (
            np.array(list(assignments(frequencies, reachable, small.capacities))),
            prod(types[t][1] for t in profile),
        )
        costs = np.outer(frequencies**2 * 20 * 8e6 * 1e18 * 1e-26, small.prices)
        profiles[profile] = size, options, chance
        gain += [
            *(options * (values * (objective == "welfare") - costs)).sum((1, 2)) * chance,
            *[chance * (objective == "revenue")] * n,
        ]
        upper, whole, size = (
            [*upper, *[1] * len(options), *budgets],
            [*whole, *[deterministic] * len(options), *[0] * n],
            size + len(options) + n,
        )

    def utility(profile, i, values, sign=1.0):
        start, options, _ = profiles[profile]
        return [
            *zip(range(start, start + len(options)), sign * options[:, i] @ values, strict=True),
            (start + len(options) + i, -sign),
        ]

    rows = [([(start + k, -1) for k in range(len(options))], -1) for start, options, _ in profiles.values()]
    for i, (t, ((values, budget, *task), _)) in product(range(n), enumerate(types)):
        mine = [profile for profile in profiles if profile[i] == t]
        groups = [[(p, 1.0)] for p in mine] if ic == "dsic" else [[(p, profiles[p][2] * len(profiles)) for p in mine]]
        lies = [s for s, ((_, b, *its), _) in enumerate(types) if s != t and b <= budget and its == task]
        for cases in groups:
            honest = [term for p, w in cases for term in utility(p, i, values, w)]
            rows.append((honest, 0))
            rows += [
                (honest + [term for p, w in cases for term in utility((*p[:i], s, *p[i + 1 :]), i, values, -w)], 0)
                for s in lies
            ]
    matrix = lil_array((len(rows), size))
    for r, (terms, _) in enumerate(rows):
        for column, coefficient in terms:
            matrix[r, column] += coefficient
    constraints = LinearConstraint(matrix.tocsr(), [low for _, low in rows], np.inf)
    result = milp(
        -1e4 * np.array(gain),
        constraints=constraints,
        bounds=Bounds(0, upper),
        integrality=whole,
        options={"mip_rel_gap": 1e-9},
    )
    assert result.success
    return -result.fun / 1e4
