"""The textbook program, written from raw lists and sharing no code with mechopt: the twin that tests compare with."""

from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count, product
from math import prod

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import lil_array

import mechopt as mo


@dataclass(frozen=True)
class Raw:
    """values[i][j] is (support, probabilities). A budget is None, a number, or (support, probabilities)."""

    values: list
    budgets: list
    costs: list
    demand: str = "additive"
    subsidies: bool = False
    joint: dict | None = None
    verified_budgets: bool = True

    def scaled(self, factor):
        def prior(pair):
            return [factor * v for v in pair[0]], pair[1]

        budgets = [prior(b) if isinstance(b, tuple) else b and b * factor for b in self.budgets]
        joint = self.joint and {tuple(tuple(factor * v for v in t) for t in p): w for p, w in self.joint.items()}
        values = [[prior(pair) for pair in row] for row in self.values]
        return replace(self, values=values, budgets=budgets, costs=[factor * c for c in self.costs], joint=joint)

    def problem(self):
        budgets = [mo.Finite(*b) if isinstance(b, tuple) else b for b in self.budgets]
        values = [None if self.joint else [mo.Finite(*pair) for pair in row] for row in self.values]
        return mo.Auction(
            [mo.Bidder(v, budget=b) for v, b in zip(values, budgets, strict=True)],
            items=len(self.costs),
            demand=self.demand,
            costs=self.costs,
            subsidies=self.subsidies,
            verified_budgets=self.verified_budgets,
            prior=self.joint and mo.Finite(list(self.joint), weights=list(self.joint.values())),
        )

    def types(self, i):
        """(values, budget, probability of the values, probability of the budget) for each type."""
        if self.joint:
            vectors = [(v, 1.0) for v in sorted({profile[i] for profile in self.joint})]
        else:
            picks = product(*(zip(*pair, strict=True) for pair in self.values[i]))
            vectors = [(tuple(v for v, _ in pick), prod(p for _, p in pick)) for pick in picks]
        budget = self.budgets[i]
        budgets = list(zip(*budget, strict=True)) if isinstance(budget, tuple) else [(budget or np.inf, 1.0)]
        return [(v, b, p, q) for v, p in vectors for b, q in budgets]


def random_raw(seed, *, budgets=True, joint=True):
    """A small problem in which bidders and items are alike, or nearly so, as often as not."""
    rng = np.random.default_rng(seed)
    bidders, items = [(1, 2), (1, 3), (2, 1), (2, 2), (3, 1), (3, 2), (2, 2), (4, 1)][rng.integers(8)]
    size = 2 if bidders * items > 3 else 3

    def prior():
        return sorted(rng.choice(12, size, replace=False).tolist()), rng.dirichlet(np.full(size, 2.0)).tolist()

    def some_alike(count, make):
        choices = [make(), make()]
        return [choices[0]] * count if rng.random() < 0.5 else [choices[k] for k in rng.integers(2, size=count)]

    def budget():
        return [None, None, float(rng.integers(2, 9)), ([2.0, float(rng.integers(4, 12))], [0.3, 0.7])][rng.integers(4)]

    raw = Raw(
        some_alike(bidders, lambda: some_alike(items, prior)),
        some_alike(bidders, budget) if budgets and bidders * items < 6 else [None] * bidders,
        some_alike(items, lambda: float(rng.choice([0, 0, 1.5]))),
        demand=str(rng.choice(["additive", "unit"])),
        subsidies=bool(rng.random() < 0.2),
    )
    if joint and bidders > 1 and rng.random() < 0.3:
        listed = [tuple(map(tuple, rng.choice([1, 4], (bidders, items)).tolist())) for _ in range(4)]
        weights = dict(zip(listed, rng.integers(1, 5, 4).tolist(), strict=True))
        if rng.random() < 0.6:  # Make the first two bidders alike.
            mirror = {(p[1], p[0], *p[2:]): w for p, w in weights.items()}
            weights = {p: weights.get(p, 0) + mirror.get(p, 0) for p in weights | mirror}
        raw = replace(raw, joint=weights)
    return raw


def optimum(raw, ic="dsic", ir=None, objective="revenue", deterministic=False):
    n, m = len(raw.values), len(raw.costs)
    types = [raw.types(i) for i in range(n)]
    profiles = list(product(*(range(len(t)) for t in types)))
    number = {profile: k for k, profile in enumerate(profiles)}
    chance = {}
    for profile in profiles:
        own = [types[i][t] for i, t in enumerate(profile)]
        chance[profile] = prod(p * q for _, _, p, q in own)
        if raw.joint:
            chance[profile] *= raw.joint.get(tuple(v for v, *_ in own), 0) / sum(raw.joint.values())

    def column(profile, i, j):  # j == m is the payment.
        return (number[profile] * n + i) * (m + 1) + j

    def utility(profile, i, true_values, weight):
        return [(column(profile, i, j), weight * v) for j, v in enumerate((*true_values, -1))]

    size = len(profiles) * n * (m + 1)
    gain, lower, upper, rows = np.zeros(size), np.zeros(size), np.ones(size), []
    switches = count(size)
    big = 10 * max(sum(values) for own in types for values, *_ in own)
    for profile in profiles:
        rows += [([(column(profile, i, j), -1) for i in range(n)], -1) for j in range(m)]
        for i, t in enumerate(profile):
            values, budget, *_ = types[i][t]
            paid = column(profile, i, m)
            lower[paid], upper[paid] = -np.inf if raw.subsidies else 0, budget
            gain[paid] = chance[profile] * (objective == "revenue")
            for j in range(m):
                gain[column(profile, i, j)] = chance[profile] * (values[j] * (objective == "welfare") - raw.costs[j])
            if raw.demand == "unit":
                rows.append(([(column(profile, i, j), -1) for j in range(m)], -1))
    for i in range(n):
        for t, (values, budget, *_) in enumerate(types[i]):
            mine = [profile for profile in profiles if profile[i] == t]
            each, averaged = [[(p, 1.0)] for p in mine], [[(p, chance[p]) for p in mine]]
            for cases in averaged if (ir or {"dsic": "ex-post", "bic": "interim"}[ic]) == "interim" else each:
                rows.append(([term for p, w in cases for term in utility(p, i, values, w)], 0))
            lies = [
                s for s, other in enumerate(types[i]) if s != t and (other[1] <= budget or not raw.verified_budgets)
            ]
            for s, cases in product(lies, averaged if ic == "bic" else each):
                honest = [term for p, w in cases for term in utility(p, i, values, w)]
                lying = [term for p, w in cases for term in utility((*p[:i], s, *p[i + 1 :]), i, values, -w)]
                excuses = []
                # A switch excuses a claim of more budget, and then one of its payments must pass the true budget.
                for p, w in cases if types[i][s][1] > budget else []:
                    if w:
                        switch = next(switches)
                        excuses.append((switch, big))
                        paid = column((*p[:i], s, *p[i + 1 :]), i, m)
                        rows.append(([(paid, 1), (switch, -big)], budget * (1 + 1e-4) - big))
                rows.append((honest + lying + excuses, 0))
    added = next(switches) - size
    matrix = lil_array((len(rows), size + added))
    lows = []
    for r, (terms, low) in enumerate(rows):
        scale = max(abs(coefficient) for c, coefficient in terms if c < size) or 1
        lows.append(low / scale)
        for c, coefficient in terms:
            matrix[r, c] += coefficient / scale
    result = milp(
        -np.append(gain, np.zeros(added)) * 1e4,
        constraints=LinearConstraint(matrix.tocsr(), lows, np.inf),
        bounds=Bounds(np.append(lower, np.zeros(added)), np.append(upper, np.ones(added))),
        integrality=np.append((np.arange(size) % (m + 1) < m) * deterministic, np.ones(added)),
        options={"mip_rel_gap": 1e-9, "presolve": not (deterministic or added)},
    )
    assert result.success
    return -result.fun / 1e4


def random_private_budgets(seed):
    """A tiny problem whose bidders can claim a larger budget."""
    rng = np.random.default_rng(seed)
    bidders, items, size = [(1, 1, 4), (1, 2, 2), (2, 1, 2), (2, 1, 3), (1, 2, 3)][seed % 5]

    def prior(size):
        support = sorted((1.0 + rng.choice(10, size, replace=False)).tolist())
        return support, rng.dirichlet(np.full(size, 2.0)).tolist()

    def bidder():
        return [prior(size)] * items if rng.random() < 0.5 else [prior(size) for _ in range(items)], prior(2)

    chosen = [bidder()] * bidders if rng.random() < 0.5 else [bidder() for _ in range(bidders)]
    return Raw(
        [values for values, _ in chosen],
        [budget for _, budget in chosen],
        [float(rng.choice([0, 0, 1.5]))] * items,
        demand=str(rng.choice(["additive", "unit"])),
        verified_budgets=False,
    )


def worst_gain(raw, mechanism, ic="dsic", ir=None):
    """The most that a type gains by a lie that it can pay for, or by staying out, over its smallest positive value.

    Independent bidders only. Sums are in fractions, less what one rounding of the payments can explain.
    """
    types = [raw.types(i) for i in range(len(raw.values))]
    profiles = list(product(*(range(len(own)) for own in types)))
    reports = [[types[i][t] for i, t in enumerate(profile)] for profile in profiles]
    budgets = [[min(budget, 1e30) for _, budget, *_ in row] for row in reports]
    outcome = mechanism([[values for values, *_ in row] for row in reports], budgets)
    number = {profile: k for k, profile in enumerate(profiles)}
    worst = 0.0
    for i, own in enumerate(types):
        finest = min(v for values, *_ in own for v in values if v)
        for t, (values, budget, *_) in enumerate(own):
            mine = [p for p in profiles if p[i] == t]
            beliefs = [prod(prod(types[k][s][2:]) for k, s in enumerate(p) if k != i) for p in mine]
            rows = np.array([[number[(*p[:i], s, *p[i + 1 :])] for p in mine] for s in range(len(own))])
            paid = outcome.payments[rows, i]
            utility = _exact(outcome.allocation[rows, i]) @ _exact(values) - _exact(paid)
            average = (utility @ _exact(beliefs))[:, None]
            assert (paid[t] <= budget).all()
            unclaimed = np.array([other[1] <= budget for other in own])[:, None]
            affordable = unclaimed | (paid <= budget * (1 + 1e-9)) & (not raw.verified_budgets)
            gains = (average - average[t])[affordable.all(1)] if ic == "bic" else (utility - utility[t])[affordable]
            interim = (ir or {"dsic": "ex-post", "bic": "interim"}[ic]) == "interim"
            gain = max(gains.max(), -(average if interim else utility)[t].min())
            rounding = 2e-15 * (sum(values) + np.abs(paid[t]).max())
            worst = max(worst, (float(gain) - rounding) / min(filter(None, values), default=finest))
    return worst


_exact = np.vectorize(lambda number: Fraction(float(number)), otypes=[object])


def random_wide(seed):
    """A small problem with a dear item beside a cheap one, a dear value, a dear and rare value, or a dear bidder."""
    rng = np.random.default_rng(seed)
    factor = 10.0 ** rng.integers(4, 12)
    raw = random_raw(seed, budgets=seed % 3 == 0, joint=False)

    def widened(bidder, item, support, chances):
        kind = seed % 4
        if kind in (1, 2):
            rarity = 1 / factor if kind == 2 else 1.0
            weights = np.array([*chances[:-1], chances[-1] * rarity])
            return [*support[:-1], support[-1] * factor], (weights / weights.sum()).tolist()
        dear = (item if kind == 0 else bidder) == 0
        return [value * (factor if dear else 1) for value in support], chances

    values = [[widened(i, j, *prior) for j, prior in enumerate(row)] for i, row in enumerate(raw.values)]
    return replace(raw, values=values, verified_budgets=False).scaled(10.0 ** rng.integers(-9, 8))
