"""Telling the rows that summarise a table from its data.

A label alone proves nothing, as a trader may be named Total. Nor does a number alone, as 3 follows 1 and 2. So we ask
how likely a row of data is to come as close to the sum or mean of other rows, and its label says how unlikely that must
be.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mechopt.files.coincidence import SCOPES, Suspects, chances_of, summarise_exactly
from mechopt.files.row_labels import Label, Labels
from mechopt.formulations.arrays import Bools, Floats, Ints

# The most that the chance of a coincidence may be, for a row to count as a summary.
_AMONG_DATA = {Label.MISSING: 1e-3, Label.STATISTIC: 0.0, Label.MEAN: 1e-3, Label.TOTAL: 0.05}
_AT_AN_END = 0.02  # For a marked row there, when others with its label are data.
_THROUGHOUT = 0.1  # For all the rows with one sort of label, as subtotals have.
_UNAIDED_TOTAL = 0.02  # At either end, with a label that is no help.
_UNAIDED_MEAN = 2e-3
_UNLABELLED_MEAN = 0.05  # Any ordinary number lies near the mean, so a gap beside one says little.
_NAMED_AS_DATA = 1e-6

_TRIED_FIRST = 5000
_BLOCK = 4  # The most rows of unlabelled figures, such as a sum and a mean, that are sought at either end.


class Summaries(NamedTuple):
    """Rows whose numbers summarise others, and rows that are surely labelled as totals but whose numbers do not."""

    found: Bools
    doubtful: Bools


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
            suspects = Suspects(tried, (tried < unmarked[0]) | (tried > unmarked[-1]), marked)
            found[tried] = _judge(columns, suspects, labels[tried], bare)
            if len(tried) == len(rows) or not found.any():
                break
    if not found.any():
        found[_exact_block(columns, np.flatnonzero(with_numbers), addends=3 if bare else 4)] = True
    return Summaries(found, marked & (labels == Label.SURE_TOTAL) & ~found)


def _exact_block(columns: Sequence[Floats], rows: Ints, addends: int) -> Ints:
    """The few rows at either end that, whatever their labels, hold the sum of the rest in each column they fill."""
    numbers = [column[rows] for column in columns]
    for size in range(1, min(_BLOCK, len(rows) - addends) + 1):
        for block, rest in ((slice(-size, None), slice(-size)), (slice(size), slice(size, None))):
            filled = [column for column in numbers if np.isfinite(column[block]).any()]
            # Each further row is another try at a coincidence, so it takes one more addend.
            if all(summarise_exactly(column[block], column[rest], addends + (size > 1)) for column in filled):
                return rows[block]
    return rows[:0]


def _judge(columns: Sequence[Floats], suspects: Suspects, labels: Labels, bare: bool) -> Bools:
    as_total, as_mean, as_statistic = chances_of(columns, suspects)
    as_either = np.minimum(as_total, np.where(as_mean < _UNLABELLED_MEAN, as_mean, np.inf))
    unaided = (as_total < _UNAIDED_TOTAL) | (as_mean < _UNAIDED_MEAN)
    found: Bools = (labels == Label.ORDINARY) & (unaided if bare else as_either < _NAMED_AS_DATA)
    # A row of totals holds the mean of a column that it makes no sense to add up, such as prices.
    in_totals = np.where(suspects.outside & (as_mean < _UNAIDED_MEAN), as_either, as_total)
    chances = {Label.MISSING: as_either, Label.STATISTIC: as_statistic, Label.MEAN: as_mean, Label.TOTAL: in_totals}
    for label, every_chance in chances.items():
        alike = np.minimum(labels, Label.TOTAL) == label
        chance = every_chance[alike]
        fits = chance < 1
        together = np.prod(np.minimum(SCOPES * chance[fits], 1))
        throughout = fits.sum() >= max(2, 0.6 * len(chance)) and together < _THROUGHOUT
        if throughout or (fits & suspects.outside[alike]).all():
            found[alike] = chance <= 1  # Among subtotals, that of a single row is one too.
        else:
            # A label that recurs has more tries at a fit, and is more likely a name.
            found[alike] = chance * len(chance) ** 2 < _AMONG_DATA[label]
            found[alike] |= fits & (unaided & suspects.outside)[alike]
            found[alike] |= (chance * len(chance) < _AT_AN_END) & suspects.outside[alike]
    return found
