"""Picking a reserve from a noisy curve of gains."""

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.solvers.logs.tally import Curves, ratio

_RANK_WIDTH = 0.3
_MARGIN_WIDTH = 0.3
_DOUBT = 3


def choose(reserves: Floats, shares: Floats, curves: Curves, samples: int, auctions: int, fallback: float) -> Ints:
    """The position of the reserve to use for each of the first `samples` rows. The other rows are bootstrap copies.

    The top of a noisy curve wanders, and converges only as the cube root of the sample. So the curve only says which
    hill to climb, and the top is placed where a smoothed virtual value equals the fallback. Smoothing misleads at a
    jump or a kink, such as a round price that many bid, so it is widened only while nothing sharper refutes it.
    `shares` is the share of bids under each reserve.
    """
    lowest = int(np.searchsorted(reserves, fallback))
    margins, gains, unsold = reserves[lowest:] - fallback, curves.gain[:, lowest:], curves.unsold[:, lowest:]
    # Far in the tail a few auctions can raise a false peak, so a hill counts for less the less sure its height is.
    tops = (gains[:samples] - gains[samples:].std(0) / 2).argmax(1)
    if len(margins) < 3:
        return np.asarray(lowest + tops)
    widths = (2000 / auctions) ** (1 / 7) / np.array([4, 2, 1])
    slopes = [_slopes(margins, shares[lowest:], gains, unsold, width) for width in widths]

    def beyond_doubt(figures: Floats, row: int) -> bool:
        return bool(figures[row] > _DOUBT * figures[samples:].std())

    picks = tops.copy()
    for row, top in enumerate(tops):
        for level, slope in enumerate(slopes):
            option = _climb(slope[row], picks[row])
            objections: list[Floats] = [gains[:, top] - gains[:, option]]
            if level and 0 < option < len(margins) - 1:
                objections += [slopes[level - 1][:, option], -slopes[level - 1][:, option - 1]]
            if not any(beyond_doubt(objection, row) for objection in objections):
                picks[row] = option
    return np.asarray(lowest + picks)


def _slopes(margins: Floats, shares: Floats, gains: Floats, unsold: Floats, width: float) -> Floats:
    """The gain for each further lot left unsold, between each reserve and the next, by local linear regression.

    That is the fallback less the virtual value, which is linear in the reserve for uniform, exponential and Pareto
    values and nearly so for most others. Neighbours must be near both in rank and in their margin over the fallback.
    """
    middles = (margins[1:] + margins[:-1]) / 2
    angle, size = np.arcsin(np.sqrt((shares[1:] + shares[:-1]) / 2)) / _RANK_WIDTH, np.log(middles) / _MARGIN_WIDTH
    distance = ((angle[:, None] - angle) ** 2 + (size[:, None] - size) ** 2) / width**2
    kernel, offset = np.exp(-np.minimum(distance, 200) / 2), middles[:, None] / middles - 1
    rise, mass = np.diff(gains), np.maximum(np.diff(unsold), 0)
    none, first, second = (mass @ (kernel * offset**power) for power in range(3))
    fitted = ratio(second * (rise @ kernel) - first * (rise @ (kernel * offset)), none * second - first**2)
    # Where hardly a lot is lost there is no line to fit, and the curve's own direction serves.
    return np.where(none * second - first**2 > 1e-3 * none * second, fitted, rise @ kernel)


def _climb(slope: Floats, position: int) -> int:
    while position < len(slope) and slope[position] > 0:
        position += 1
    while position > 0 and slope[position - 1] < 0:
        position -= 1
    return position
