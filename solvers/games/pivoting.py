"""Linear algebra in whole numbers, which never rounds."""

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import SolverError
from mechopt.solvers.base import Deadline
from mechopt.solvers.games.integers import Exact, shares

_MOST_PIVOTED_CELLS = 30_000_000


def solve_exactly(matrices: Exact, sides: Exact) -> tuple[Exact, Exact]:
    """`d * inverse(matrix) @ side` and `d = |determinant|` for a stack of systems, by Bareiss's elimination.

    A singular system has `d = 0`.
    """
    count, size = matrices.shape[:2]
    table, each = np.concatenate([matrices, sides], axis=2), np.arange(count)
    previous, regular = np.ones(count, dtype=table.dtype), np.ones(count, dtype=bool)
    for step in range(size):
        table = widened(table)
        row = step + (table[:, step:, 0] != 0).argmax(axis=1)
        leading = table[each, row]
        table[each, row] = table[:, step]
        regular &= leading[:, 0] != 0
        pivot = np.where(regular, leading[:, 0], 1)
        table = table[:, :, 1:] * pivot[:, None, None] - table[:, :, :1] * leading[:, None, 1:]
        table //= previous[:, None, None]
        table[:, step], previous = leading[:, 1:], pivot
    return table * np.where(previous < 0, -1, 1)[:, None, None], np.abs(previous) * regular


def widened(table: Exact, bits: int = 30) -> Exact:
    """The table in Python integers, if its entries have grown past `bits`."""
    return table.astype(object) if table.dtype != object and np.abs(table).max(initial=0) >> bits else table


def simplex(objective: Exact, matrix: Exact, limits: Exact, deadline: Deadline) -> tuple[Floats, Floats] | None:
    """Maximise `objective @ x` over a bounded `matrix @ x <= limits`, `x >= 0`, where `limits >= 0`.

    Returns `x` and the rows' multipliers, each scaled to add up to 1, or None at the deadline. This is far slower
    than HiGHS, and is for the games whose payoffs span too many orders of magnitude for it.
    """
    rows, columns = matrix.shape
    table = np.zeros((rows + 1, columns + 1), dtype=object)
    table[:-1, :-1], table[:-1, -1], table[-1, :-1] = matrix, limits, -objective
    basic, nonbasic, previous, pivots = list(range(columns, columns + rows)), list(range(columns)), 1, 0
    while table[-1, column := int(table[-1, :-1].argmin())] < 0:
        if deadline.passed:
            return None
        require_pivotable(rows, columns, pivots := pivots + 1)
        row = leaving_row(table[:-1, -1], table[:-1, :-1], column, previous, basic, nonbasic)
        leading, entering = table[row].copy(), table[:, column].copy()
        table = (table * leading[column] - np.outer(entering, leading)) // previous
        table[row], table[:, column] = leading, -entering
        table[row, column], previous = previous, leading[column]
        basic[row], nonbasic[column] = nonbasic[column], basic[row]
    primal, dual = np.zeros((2, columns + rows), dtype=object)
    primal[basic], dual[nonbasic] = table[:-1, -1], table[-1, :-1]
    return shares(primal[:columns]), shares(dual[columns:])


def require_pivotable(rows: int, columns: int, pivots: int = 100) -> None:
    if rows * columns * pivots > _MOST_PIVOTED_CELLS:
        raise SolverError("HiGHS's answer failed our check, and the game is too large to solve in whole numbers")


def leaving_row(values: Exact, slopes: Exact, column: int, scale: int, basic: list[int], nonbasic: list[int]) -> int:
    """The ratio test on `scale * basic = values - slopes @ nonbasic`, with ties broken lexicographically.

    That is as if each variable could fall below 0 by an amount that is vanishingly small, and vanishingly smaller
    for each lower-numbered one. No two rows then tie.
    """
    rates = slopes[:, column].tolist()
    rows = _least([row for row, rate in enumerate(rates) if rate > 0], values.tolist(), rates)
    places = {variable: place for place, variable in enumerate(nonbasic)}
    for variable in sorted([*nonbasic, *(basic[row] for row in rows)], reverse=True):
        if len(rows) == 1:
            break
        terms = slopes[:, places[variable]].tolist() if variable in places else [scale * (b == variable) for b in basic]
        rows = _least(rows, terms, rates)
    return rows[0]


def _least(rows: list[int], numerators: list[int], denominators: list[int]) -> list[int]:
    best = rows[:1]
    for row in rows[1:]:
        difference = numerators[row] * denominators[best[0]] - numerators[best[0]] * denominators[row]
        if difference <= 0:
            best = [row] if difference < 0 else [*best, row]
    return best
