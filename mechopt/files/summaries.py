"""Telling the rows that summarise a table from its data.

A label alone proves nothing, as a trader may be named Total. Nor does a number alone, as 3 follows 1 and 2. So we ask
how likely a row of data is to come as close to the sum or mean of other rows, and its label says how unlikely that must
be. Each chance is the width of the target that a number hit, over the width of the range that it might have fallen in.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mechopt.files.row_labels import Label, Labels
from mechopt.formulations.arrays import Bools, Floats, Ints

# The most that the chance of a coincidence may be, for a row to count as a summary.
_AMONG_DATA = {Label.MISSING: 1e-3, Label.STATISTIC: 0.0, Label.MEAN: 1e-3, Label.TOTAL: 0.05}
_THROUGHOUT = 0.1  # For all the rows with one sort of label, as subtotals have.
_UNAIDED_TOTAL = 0.02  # At either end, with a label that is no help.
_UNAIDED_MEAN = 2e-3
_UNLABELLED_MEAN = 0.05  # Any ordinary number lies near the mean, so a gap beside one says little.
_NAMED_AS_DATA = 1e-6

_WEAK = 0.9  # The chance given to a fit that only a label can make convincing.
_PER_MISFIT = 10.0  # A column that is no summary makes a coincidence in another so much more likely.
_SCOPES = 5
_TRIED_FIRST = 5000


class Summaries(NamedTuple):
    """Rows whose numbers summarise others, and rows that are surely labelled as totals but whose numbers do not."""

    found: Bools
    doubtful: Bools


class _Suspects(NamedTuple):
    """The `rows` to judge, whether each lies `outside` the unmarked rows, and which of all rows are `marked`."""

    rows: Ints
    outside: Bools
    marked: Bools


def find_summaries(columns: Sequence[Floats], labels: Labels, bare: bool) -> Summaries:
    """Judge the marked rows and the first and last, by `columns` of numbers or NaN.

    A `bare` table has no other columns, so no row of it could have a label.
    """
    found = np.zeros(len(labels), dtype=bool)
    with_numbers = np.logical_or.reduce([found, *map(np.isfinite, columns)])
    marked = with_numbers & (labels != Label.ORDINARY)
    if len(unmarked := np.flatnonzero(with_numbers & ~marked)):
        rows = np.union1d(np.flatnonzero(marked), np.flatnonzero(with_numbers)[[0, -1]])
        # A long log may have millions of rows with a gap. If those near its ends are all data, so are the rest.
        for tried in (np.union1d(rows[:_TRIED_FIRST], rows[-_TRIED_FIRST:]), rows):
            suspects = _Suspects(tried, (tried < unmarked[0]) | (tried > unmarked[-1]), marked)
            found[tried] = _judge(columns, suspects, labels[tried], bare)
            if len(tried) == len(rows) or not found.any():
                break
    return Summaries(found, marked & (labels == Label.SURE_TOTAL) & ~found)


def _judge(columns: Sequence[Floats], suspects: _Suspects, labels: Labels, bare: bool) -> Bools:
    as_total, as_mean, as_statistic = _chances(columns, suspects)
    as_either = np.minimum(as_total, np.where(as_mean < _UNLABELLED_MEAN, as_mean, np.inf))
    unaided = (as_total < _UNAIDED_TOTAL) | (as_mean < _UNAIDED_MEAN)
    found: Bools = (labels == Label.ORDINARY) & (unaided if bare else as_either < _NAMED_AS_DATA)
    chances = {Label.MISSING: as_either, Label.STATISTIC: as_statistic, Label.MEAN: as_mean, Label.TOTAL: as_total}
    for label, every_chance in chances.items():
        alike = np.minimum(labels, Label.TOTAL) == label
        chance = every_chance[alike]
        fits = chance < 1
        together = np.prod(np.minimum(_SCOPES * chance[fits], 1))
        throughout = fits.sum() >= max(2, 0.6 * len(chance)) and together < _THROUGHOUT
        if throughout or (fits & suspects.outside[alike]).all():
            found[alike] = chance <= 1  # Among subtotals, that of a single row is one too.
        else:
            # A label that recurs has more tries at a fit, and is more likely a name.
            found[alike] = chance * len(chance) ** 2 < _AMONG_DATA[label]
            found[alike] |= fits & (unaided & suspects.outside)[alike]
    return found


def _chances(columns: Sequence[Floats], suspects: _Suspects) -> Floats:
    """(3, suspects): the chance that data fit as well as a total, a mean or another statistic. Infinite for no fit."""
    evidence = np.ones((3, _SCOPES, len(suspects.rows)))
    fitted = np.zeros(evidence.shape, dtype=bool)
    misfits = np.zeros(evidence.shape[1:])
    for column in columns:
        if len(data := column[np.isfinite(column) & ~suspects.marked]):
            with np.errstate(all="ignore"):
                chance = _column_chances(column, data, suspects)
            evidence *= chance.clip(1e-12, 1)
            fitted |= np.isfinite(chance)
            misfits += np.isfinite(column[suspects.rows]) & np.isinf(chance).all(0)
    chances = evidence.clip(min=1e-300) * _PER_MISFIT ** misfits.clip(max=2)
    return np.asarray(np.where(fitted, chances, np.inf).min(1))


def _scopes(column: Floats, suspects: _Suspects) -> Floats:
    """(scopes, suspects): the sum of each set of rows that a suspect may summarise.

    Those are all unmarked rows if it lies outside them, all rows above it, all below it, and those up to the next
    marked row either way.
    """
    rows, outside, marked = suspects
    sums = np.concatenate([[0], column.cumsum()])
    fences = np.concatenate([[-1], np.flatnonzero(marked), [len(column)]])
    above = fences[np.searchsorted(fences, rows) - 1] + 1
    below = fences[np.searchsorted(fences, rows, side="right")]
    spans = ((0, rows), (rows + 1, len(column)), (above, rows), (rows + 1, below))
    return np.array([column[~marked].sum() * outside, *(sums[stop] - sums[start] for start, stop in spans)])


def _column_chances(column: Floats, data: Floats, suspects: _Suspects) -> Floats:
    """(3, scopes, suspects), for one column whose unmarked numbers are `data`."""
    rows = suspects.rows
    own = column[rows]
    marked = suspects.marked[rows]
    sums = _scopes(np.where(np.isfinite(column), column, 0), suspects)
    counts = _scopes(np.isfinite(column).astype(float), suspects)
    inner = data[1:-1] if len(data) > 4 else data  # The first and last are suspects too.
    sample = inner[:: len(inner) // 1000 + 1]
    data_unit = _last_digit(sample).min()
    own_unit = _last_digit(own)
    unit = np.minimum(own_unit, data_unit)
    # Prices in fifties meet by chance sooner than prices in cents.
    divisor = data_unit * np.gcd.reduce(_whole(sample / data_unit))
    step = unit * np.gcd(_whole(own / unit), _whole(divisor / unit)).clip(min=1)
    noise = 1e-12 * (np.abs(sums) + np.abs(own))
    # A summary may be rounded, and so may the numbers that it was worked out from.
    data_rounding = data_unit if data_unit < 1 else 0.0
    own_rounding = np.where(own_unit > data_unit, np.minimum(own_unit / 2, 0.01 * np.abs(own)), 0)
    rounding = own_rounding + data_rounding * np.sqrt(counts)
    # A marked total may be rounded to hundreds, and one that towers over the data may be out of date.
    slack = np.where(np.abs(own) > 3 * np.abs(data).max(), 0.2, 0.02) * np.abs(sums) * marked

    miss = np.abs(own - sums)
    as_total = np.fmin(np.maximum(step, 2 * miss) / np.abs(sums) / (counts - 1), 1)
    as_total = np.where((miss <= np.maximum(rounding, slack) + noise) & (counts > 0), as_total, np.inf)

    miss = np.abs(own - sums / counts)
    target = np.where(miss > noise, np.maximum(2 * miss, step), step / counts)
    target /= np.where(own_unit < data_unit, counts, 1)  # Of all the rows, this one alone has more decimals.
    # A number that repeats its neighbour's, as an auction's or an hour's does, is no sign of a mean.
    repeats = (own == column[rows - 1]) | (own == column[(rows + 1) % len(column)])
    as_mean = np.fmin(np.where(repeats, 1, target / (2.5 * sample.std())), _WEAK)
    as_mean = np.where((counts > 1) & (np.ptp(data) > 0) & (suspects.outside | ~repeats), as_mean, 1)
    as_mean = np.where(miss <= np.maximum(own_rounding, unit / 2) + data_rounding / 2 + noise, as_mean, np.inf)

    as_statistic = np.full(sums.shape, np.inf)
    if len(data) > 1 and suspects.outside.any():
        statistics = np.array([np.median(data), data.min(), data.max(), data.std(), data.std(ddof=1), len(data)])
        as_statistic[0, (np.abs(own - statistics[:, None]) <= unit / 2).any(0) & suspects.outside] = _WEAK
    return np.array([as_total, as_mean, as_statistic])


def _last_digit(numbers: Floats) -> Floats:
    """The worth of each number's last decimal place, and 1 for whole numbers."""
    units = np.full(len(numbers), 1e-10)
    for places in range(9, -1, -1):
        units[np.abs(numbers.round(places) - numbers) <= 1e-13 * np.abs(numbers)] = 10.0**-places
    return units


def _whole(numbers: Floats) -> Ints:
    return np.asarray(np.rint(np.nan_to_num(numbers).clip(-1e18, 1e18)), dtype=np.int64)
