"""Gradient ascent on a bidder's utility."""

from contextlib import suppress

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import InputError
from mechopt.solvers.audit.incumbents import Incumbents

_GROWTH = 1.3
_SHRINKAGE = 0.5
_SETTLED = 1e-4


def ascend(best: Incumbents, which: Ints, starts: Floats, steps: int, first_step: float) -> None:
    """Climb from `starts` (situations, starts, axes), each bid by a step that grows until its slope turns (Rprop).

    Steps are shares of the range's width. A climber that has settled stops, and costs no more calls.
    """
    owners = which.repeat(starts.shape[1])
    low, high, widths = best.low[owners], best.high[owners], best.widths[owners]
    points = starts.reshape(len(owners), -1).copy()
    summits = points.copy()
    heights = np.full(len(owners), -np.inf)
    lengths = np.full(points.shape, first_step)
    headings = np.zeros(points.shape)
    moving = np.arange(len(owners))
    # A mechanism need not take the bids between a finite prior's values.
    with suppress(*[InputError] * best.reports.snaps):
        for _ in range(steps):
            gains, gradients = best.situations.gains_and_gradients(owners[moving], points[moving])
            higher = gains > heights[moving]
            summits[moving[higher]] = points[moving[higher]]
            heights[moving[higher]] = gains[higher]
            if not best.reports.snaps:
                best.keep_better(which, summits.reshape(starts.shape), heights.reshape(starts.shape[:2]))
            agreement = headings[moving] * np.sign(gradients)
            factors = np.where(agreement > 0, _GROWTH, np.where(agreement < 0, _SHRINKAGE, 1.0))
            lengths[moving] = np.minimum(lengths[moving] * factors, 0.5)
            headings[moving] = np.sign(gradients)
            before = points[moving]
            points[moving] = np.clip(
                before + widths[moving] * lengths[moving] * headings[moving], low[moving], high[moving]
            )
            moving = moving[(np.abs(points[moving] - before) > _SETTLED * widths[moving]).any(1)]
    if best.reports.snaps:
        best.attempt(which, summits.reshape(starts.shape))
