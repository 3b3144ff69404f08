"""Payoffs as whole numbers.

A change of units rounds each payoff, which would break the ties of a degenerate game. So we recover the whole numbers
that the floats stand for, up to a shift and a scale, which leave every equilibrium as it is.
"""

from fractions import Fraction
from math import gcd, lcm, ulp
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.games.numbers import ROUNDING, excess
from mechopt.formulations.games.stage import Game

# Python's own integers, or 64-bit ones while those cannot overflow.
Exact = NDArray[Any]


def on_grid(table: Floats) -> Floats | None:
    """Whole numbers from 0 that `table` is a shifted and scaled copy of, within rounding, if there are small ones."""
    values, codes = _distinct(table)
    if len(values) == 1 or ((values % 1 == 0).all() and np.abs(values).max() < 2**50):
        return np.asarray(values[codes] - values[0])
    spread = values[-1] - values[0]
    shares, slack = (values - values[0]) / spread, 2 * ROUNDING * np.abs(values).max() / spread
    # Any number is near some fraction, so only denominators too small for a coincidence are believed.
    steps, most = 1, int((0.01 / slack) ** 0.5)
    while (off := np.abs(shares * steps - np.rint(shares * steps)) > slack * steps).any():
        finer = lcm(steps, Fraction(shares[off][0]).limit_denominator(max(most, 1)).denominator)
        if finer == steps or finer > most:
            return None
        steps = finer
    grid = np.rint(shares * steps)
    return np.asarray(grid[codes]) if np.diff(grid).all() else None


def _distinct(table: Floats) -> tuple[Floats, Ints]:
    """The values that differ by more than rounding, and each entry's place among them."""
    values, codes = np.unique(table, return_inverse=True)
    new = np.concatenate([[True], excess(values[1:], values[:-1]) > 0])
    return values[new], (np.cumsum(new) - 1)[codes].reshape(table.shape)


def standardised(game: Game) -> tuple[Floats, Floats]:
    """Payoffs from the minmax point, at most 1 in size, and each player's unit. Whole numbers stay exact."""
    tables, units = [], []
    for player, own in enumerate(game.payoffs):
        grid = on_grid(own)
        table = np.take(*_distinct(own)) if grid is None else grid
        table = table - table.max(axis=player).min()
        tables.append(np.ldexp(table, -np.frexp(np.abs(table).max())[1]))
        units.append(np.ptp(own) / np.ptp(tables[-1]) if table.any() else 1.0)
    return np.stack(tables), np.array(units)


def whole(table: Floats) -> Exact:
    """One player's payoffs as Python integers from 0, with no common factor."""
    grid = on_grid(table)
    values, codes = _distinct(table if grid is None else grid)
    if grid is None:
        fractions = list(map(fraction, values.tolist()))
        scale = lcm(*(each.denominator for each in fractions))
        integers = [int((each - fractions[0]) * scale) for each in fractions]
    else:
        integers = list(map(int, values))
    return np.asarray((np.array(integers, dtype=object) // (gcd(*integers) or 1))[codes])


def fraction(number: float) -> Fraction:
    """What was meant by a float: a simple fraction such as 1/3, or else its shortest decimal."""
    simple = Fraction(number).limit_denominator(10_000)
    return simple if float(simple) == number and simple.denominator**2 * ulp(number) < 1e-6 else Fraction(repr(number))


def shares(weights: Exact) -> Floats:
    """Whole numbers over their sum along the last axis, each correctly rounded."""
    exact = weights.astype(object)
    return np.asarray(exact / np.maximum(exact.sum(axis=-1, keepdims=True), 1), dtype=float)
