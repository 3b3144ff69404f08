"""Every Nash equilibrium of a small two-player game, if none of them rests on a tie.

Take equally many rows and columns as supports. The mixture of those columns that makes those rows earn alike, and the
amount by which each other row falls short, are in proportion to minors of the payoffs beside a column of ones. All
such minors come from smaller ones in a few array operations, so we test every pair of supports by their signs.

Any extreme equilibrium, degenerate or not, lies within a pair that no two signs rule out. So if all the signs of each
such pair are clear of rounding error, the list is complete.
"""

from collections.abc import Iterator
from functools import cache
from itertools import combinations
from math import comb, factorial, frexp, ldexp
from typing import NamedTuple

import numpy as np

from mechopt.formulations.arrays import Floats, Ints, chunks
from mechopt.formulations.games.numbers import ROUNDING

# Of both players together. Past this, walking a polytope is quicker.
_MOST_ACTIONS = 20
# Each weight of a mixture must be this many times its `error`, of which our own rounding is under a fifth.
_PRECISION = 1e8


class _Subsets(NamedTuple):
    """The subsets of one size, in lexicographic order along the last axis of each array.

    `smaller` numbers the subsets with one member left out. The signed arrays point into a table followed by its
    negative, and take the negative where the member that is left out, or put in, has an odd place.
    """

    members: Ints
    smaller: Ints
    signed_members: Ints
    signed_smaller: Ints
    signed_larger: Ints


class _Level(NamedTuple):
    """One player's conditions on all the pairs of supports of one size.

    `verdicts[rows, columns]` is 1 if a mixture of just the columns makes just the rows best replies, -1 if none does,
    and 0 in doubt. Its weights are the sizes of `minors[rows, all the columns but one]`, to within `error`.
    """

    verdicts: Ints
    minors: Floats
    error: float
    columns: _Subsets


def untied_equilibria(payoffs: Floats) -> tuple[Floats, Floats] | None:
    """Both players' strategies, each (equilibria, actions). None if the game is too large, or a tie may matter."""
    _, height, width = payoffs.shape
    if height + width > _MOST_ACTIONS:
        return None
    found = []
    for first, second in zip(_levels(payoffs[0]), _levels(payoffs[1].T), strict=True):
        verdicts = np.minimum(first.verdicts, second.verdicts.T)
        for place in (verdicts >= 0).ravel().nonzero()[0].tolist():
            rows, columns = divmod(place, verdicts.shape[1])
            x, y = _mixture(second, columns, rows, height), _mixture(first, rows, columns, width)
            if verdicts[rows, columns] == 0 or x is None or y is None:
                return None
            found.append(x + y)
    table = np.array(found)
    return table[:, :height], table[:, height:]


def _levels(payoffs: Floats) -> Iterator[_Level]:
    height, width = payoffs.shape
    low, high = float(payoffs.min()), float(payoffs.max())
    # A power of two keeps whole numbers exact. `noise` lets each payoff be off by its last few digits.
    exponent = -frexp(high - low)[1]
    losses = np.ldexp((low + high) / 2 - payoffs, exponent)
    noise = 4 * ROUNDING * (1 + ldexp(max(high, -low), exponent))
    losses = np.concatenate([losses, -losses])
    minors: Floats = np.ones((height, 1))
    error = 0.0
    signs = np.ones((height, 1), dtype=np.int8)
    for size in range(1, min(height, width) + 1):
        rows, columns = _subsets(height, size), _subsets(width, size)
        weights = np.concatenate([signs.T, -signs.T]).take(columns.signed_smaller, axis=0)
        larger = _expanded(losses, minors, _subsets(height, size + 1), columns)
        # A minor is a sum of (size + 1)! products of `size` losses, none over a half.
        larger_error = factorial(size + 1) * size * noise * (0.5 + noise) ** (size - 1)
        signs = (larger > larger_error).view(np.int8) - (larger < -larger_error).view(np.int8)
        slacks = np.concatenate([signs, -signs]).take(rows.signed_larger, axis=0)
        least = np.minimum(weights.min(axis=0).T, slacks.min(axis=0, initial=1))
        most = np.maximum(weights.max(axis=0).T, slacks.max(axis=0, initial=-1))
        yield _Level(least * most, minors, error, columns)
        minors, error = larger, larger_error


def _expanded(losses: Floats, minors: Floats, rows: _Subsets, columns: _Subsets) -> Floats:
    """The minors of the next size, by Laplace's expansion along their first column."""
    entries, cofactors = losses.take(columns.members[0], axis=1), minors.take(columns.smaller[0], axis=1)
    total = np.empty((rows.members.shape[1], columns.members.shape[1]))
    for part in chunks(len(total), len(rows.members) * total.shape[1], 1 << 14):
        factors = entries.take(rows.signed_members[:, part], axis=0), cofactors.take(rows.smaller[:, part], axis=0)
        np.einsum("pij,pij->ij", *factors, out=total[part])
    return total


def _mixture(level: _Level, rows: int, columns: int, width: int) -> list[float] | None:
    weights = [abs(level.minors.item(rows, others)) for others in level.columns.smaller[:, columns].tolist()]
    if min(weights) <= _PRECISION * level.error:
        return None
    mixture, total = [0.0] * width, sum(weights)
    for column, weight in zip(level.columns.members[:, columns].tolist(), weights, strict=True):
        mixture[column] = weight / total
    return mixture


@cache
def _subsets(count: int, size: int) -> _Subsets:
    members, smaller = _removals(count, size)
    odd = np.arange(size)[:, None] % 2
    # Putting a member in undoes leaving one out of the next size.
    total = comb(count, size + 1)
    places, larger = np.divmod(np.argsort(_removals(count, size + 1)[1], axis=None), max(1, total))
    signed_larger = (larger + places % 2 * total).reshape(comb(count, size), max(0, count - size)).T.copy()
    return _Subsets(members, smaller, members + odd * count, smaller + odd * comb(count, size - 1), signed_larger)


@cache
def _removals(count: int, size: int) -> tuple[Ints, Ints]:
    numbers = {subset: number for number, subset in enumerate(combinations(range(count), size - 1))}
    subsets = list(combinations(range(count), size))
    smaller = [[numbers[each[:place] + each[place + 1 :]] for each in subsets] for place in range(size)]
    return np.array(subsets, dtype=int).reshape(-1, size).T.copy(), np.array(smaller, dtype=int)
