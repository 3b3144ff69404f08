"""First-price auctions, in which bidders shade their bids and would bid anew under another reserve.

If H is the distribution of the best rival bid, a bid b is a best reply for the value v = b + H(b) / H'(b) (Guerre,
Perrigne and Vuong). A reserve of v shuts out the bids under b. By the envelope theorem it also takes from every bidder
who stays the rent (v - b) H(b) that the marginal bidder had. If an unsold lot is worth c, that sums to the gain

    (v - b) P(exactly one bid is b or more) - E[highest bid - c; highest bid < b].

So only the shading at the margin is estimated, and no error from the far tail enters. Bidders with a relative risk
aversion a shade only 1 - a times as much, and pass on less of the rise at the margin.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.solvers.logs.shading import Unshaded, passed_on, unshade, unshade_across_sizes, unshade_winners
from mechopt.solvers.logs.tally import Curves, Tally, levels

_QUANTILES = 640


class Reading(NamedTuple):
    """What bidders knew of their number, and whether lots are `alike` but for their appraisals.

    It is "hidden" if they knew how many might bid, and the log does not, since a reserve kept some out.
    """

    rivals: Literal["known", "unknown", "hidden"]
    alike: bool


def first_price(
    tally: Tally,
    reserves: Floats,
    fallback: float,
    reading: Reading,
    stretch: float = 1.0,
    aversion: Floats | float = 0.0,
) -> Curves:
    """The estimated shading is multiplied by `stretch`. The `aversion` to risk may differ between resamples."""
    aversion = np.reshape(aversion, (-1, 1))[: len(tally.takes)]
    gain, unsold = np.zeros((2, len(tally.takes), len(reserves)))
    for group, found in _unshaded(tally, reading):
        alone, short, lost = _margins(group, found, fallback)
        if aversion.any():
            alone = alone * passed_on(group, found.shares, aversion)
        # Past the highest value nothing sells.
        total, paid = group.total(), group.total(group.lots.top - fallback)
        bids = np.broadcast_to(found.bids, alone.shape)
        ends = ((bids, bids[:, -1:]), (alone, 0 * total), (short, total), (lost, paid))
        values = bids + stretch * (1 - aversion) * (found.values - bids)
        bid, alone, short, lost = _at_values(reserves, np.sort(values), [np.hstack(pair) for pair in ends])
        gain += np.maximum(reserves - bid, 0) * alone - lost
        unsold += short
    return Curves(gain, unsold)


def value_quantiles(tally: Tally, reading: Reading, probabilities: Floats, aversion: float) -> Floats:
    """Quantiles of the values behind all the bids."""
    whole = replace(tally.whole(), weights=np.ones(len(tally.lots)))
    grid, values, masses = levels(_QUANTILES), [], []
    for group, found in _unshaded(whole, reading):
        behind = found.values - aversion * (found.values - found.bids)
        values.append(np.interp(grid, found.shares[0], behind[0]))
        masses.append(np.gradient(grid) * group.lots.size.sum())
    weights = np.concatenate(masses)
    return np.asarray(np.quantile(np.concatenate(values), probabilities, weights=weights, method="inverted_cdf"))


def markets(tally: Tally, by_size: bool) -> Iterator[Tally]:
    """Groups of auctions with one existing reserve, and if asked with one number of bids."""
    for group in map(_aligned, tally.by_floor()):
        yield from group.by_size() if by_size else [group]


def _unshaded(tally: Tally, reading: Reading) -> Iterator[tuple[Tally, Unshaded]]:
    for group in markets(tally, reading.rivals == "known"):
        if not group.lots.complete:
            yield group, unshade_winners(group)
        elif reading == ("hidden", True):
            yield group, unshade_across_sizes(group)
        else:
            yield group, unshade(group, reading.alike)


def _margins(tally: Tally, found: Unshaded, fallback: float) -> tuple[Floats, Floats, Floats]:
    """At each of the bids: the auctions with exactly one bid as high, those with none, and what those last earned."""
    lots = tally.lots
    if found.wins is None:
        short = tally.below(lots.top, found.bids)
        if lots.complete:
            alone = tally.below(np.where(lots.size > 1, lots.second, -np.inf), found.bids) - short
        else:
            alone = tally.total(lots.size) * found.shares ** (lots.size.mean() - 1) * (1 - found.shares)
        return alone, short, tally.below(lots.top, found.bids, lots.top - fallback)

    def integral(heights: Floats) -> Floats:
        areas = (heights[:, 1:] + heights[:, :-1]) / 2 * np.diff(found.shares)
        return np.pad(areas.cumsum(1), ((0, 0), (1, 0)))

    return found.wins * (1 - found.shares), integral(found.wins), integral(found.wins * (found.bids - fallback))


def _at_values(reserves: Floats, values: Floats, tables: list[Floats]) -> list[Floats]:
    """Each table, where the same row of `values` meets each reserve. A last column serves past the highest value."""
    count = values.shape[1]
    steps = np.arange(count, dtype=float)
    place = np.array([np.interp(reserves, row, steps, right=count) for row in values])
    left = np.minimum(place.astype(int), count - 1)
    part, flat = place - left, left + (count + 1) * np.arange(len(values))[:, None]
    return [table.take(flat) + part * np.diff(table.ravel()).take(flat) for table in tables]


def _aligned(tally: Tally) -> Tally:
    """Move similar reserves to their mean, and the bids near them too.

    Bids pile up just above a reserve, where they are hardly shaded. Smeared out, that pile would read as shading.
    """
    lots = tally.lots
    if not np.isfinite(lots.floor.min()) or not (spread := np.ptp(lots.floor)):
        return tally
    mean = np.average(lots.floor, weights=tally.weights)

    def moved(bids: Floats, floor: Floats) -> Floats:
        return np.asarray(bids + (mean - floor) * np.exp((floor - bids) / (2 * spread)))

    top, second, floor = (moved(bids, lots.floor) for bids in (lots.top, lots.second, lots.floor))
    bids = moved(lots.bids, lots.floor[lots.owner])
    return replace(tally, lots=replace(lots, floor=floor, top=top, price=top, second=second, bids=bids))
