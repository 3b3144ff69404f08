"""First-price auctions, in which bidders shade their bids and would bid anew under another reserve.

If H is the distribution of the best rival bid, a bid b is a best reply for the value v = b + H(b) / H'(b) (Guerre,
Perrigne and Vuong). A reserve of v shuts out the bids under b. By the envelope theorem it also takes from every bidder
who stays the rent (v - b) H(b) that the marginal bidder had. If an unsold lot is worth c, that sums to the gain

    (v - b) P(exactly one bid is b or more) - E[highest bid - c; highest bid < b].

So only the shading at the margin is estimated, and no error from the far tail enters.

Where lots differ in ways that bidders see and the log does not, the spread between lots passes for spread between
rivals, and H / H' is far too large. The shading is then taken from within auctions, as P(exactly one bid is b or more)
over the density of the second bid at b. That is H / H' for each kind of lot, so pooling gives a mean of the true ones.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.solvers.logs.tally import Curves, Tally, levels, ratio

_MOST_BINS = 160


def first_price(tally: Tally, reserves: Floats, fallback: float, rivals_known: bool, alike: bool) -> Curves:
    gain, unsold = np.zeros((2, len(tally.takes), len(reserves)))
    for group in markets(tally, rivals_known):
        lots = group.lots
        edges, _, values = _unshade(group, alike)
        short = group.below(lots.top, edges)
        alone = group.below(np.where(lots.size > 1, lots.second, -np.inf), edges) - short
        lost = group.below(lots.top, edges, lots.top - fallback)
        # Past the highest value nothing sells.
        ends = (np.zeros_like(total := group.total()), total, group.total(lots.top - fallback))
        alone, short, lost = (np.hstack(pair) for pair in zip((alone, short, lost), ends, strict=True))
        steps = np.arange(len(edges), dtype=float)
        place = np.array([np.interp(reserves, row, steps, right=len(edges)) for row in values])
        margin = np.maximum(reserves - np.interp(place, steps, edges), 0)
        gain += margin * _at(alone, place) - _at(lost, place)
        unsold += _at(short, place)
    return Curves(gain, unsold)


def value_quantiles(tally: Tally, rivals_known: bool, alike: bool, probabilities: Floats) -> Floats:
    """Quantiles of the values behind all the bids."""
    whole = replace(tally, weights=np.ones(len(tally.lots)), takes=np.ones((1, tally.takes.shape[1])))
    values, masses = [], []
    for group in markets(whole, rivals_known):
        _, shares, unshaded = _unshade(group, alike)
        values.append(np.interp(grid := levels(4 * _MOST_BINS), shares[0], unshaded[0]))
        masses.append(np.gradient(grid) * len(group.lots.bids))
    weights = np.concatenate(masses)
    return np.asarray(np.quantile(np.concatenate(values), probabilities, weights=weights, method="inverted_cdf"))


def markets(tally: Tally, rivals_known: bool) -> Iterator[Tally]:
    """Groups of auctions whose bidders faced the same prospects, and so followed one strategy."""
    for group in map(_aligned, tally.by_floor()):
        if not rivals_known:
            yield group
            continue
        lone, contested = group.lone_and_contested()
        yield from [*lone, *(part for rest in contested for part in rest.by_size())]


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
    return replace(tally, lots=replace(lots, floor=floor, top=top, second=second, bids=bids))


def _unshade(tally: Tally, alike: bool) -> tuple[Floats, Floats, Floats]:
    """A grid of bids (edges,), and for each resample the share of bids under each and the value behind each.

    With u that share, H = sum_n n p_n u^(n-1) over the mix p of sizes, and the shading is H(u) / H'(u) times the slope
    of the bids' quantile function. It is smoothed by local linear regression, which has no bias at the ends.
    """
    lots = tally.lots
    bins = int(np.clip(2 * np.sqrt(len(lots.bids)), 8, _MOST_BINS))
    edges = np.unique(np.quantile(lots.bids, levels(bins + 1), method="nearest"))
    place = np.searchsorted(edges, lots.bids, side="right")
    below = tally.histogram(place, len(edges) + 1, owner=lots.owner).cumsum(1)
    shares = ratio(below[:, :-1], below[:, -1:])
    if len(edges) < 5 or lots.size.max() == 1:  # These say nothing of the shading, and a bid is a floor on a value.
        return edges, shares, np.tile(edges, (len(shares), 1))

    counted = np.bincount(place).cumsum()[:-1] / len(place)
    # Narrower than would best fit the curve, so that its bias stays well inside the bootstrap's interval.
    width = 0.7 * len(place) ** -0.25
    if alike:
        smoother = _local_linear(counted, width)
        lever = _lever(tally, (shares[:, 1:] + shares[:, :-1]) / 2)
        shading = ratio((lever * np.diff(edges)) @ smoother, np.diff(shares) @ smoother)
    else:
        second, kernel = np.maximum(lots.second, edges[0]), _kernel(counted, 1.5 * width)
        alone = np.diff(tally.shortfall(second, edges) - tally.shortfall(lots.top, edges))
        shading = ratio(alone @ kernel, np.diff(tally.below(second, edges, lots.size > 1)) @ kernel)
    # Values rise with bids in equilibrium, and sorting an estimate of an increasing curve only brings it nearer.
    return edges, shares, np.sort(edges + np.maximum(shading, 0))


def _lever(tally: Tally, shares: Floats) -> Floats:
    """H(u) / H'(u), which is u / (n - 1) if every auction has n bids."""
    sizes, kinds = np.unique(tally.lots.size, return_inverse=True)
    mix = tally.histogram(kinds, len(sizes), tally.lots.size)
    chance, slope = np.zeros((2, *shares.shape))
    for size, weight in zip(sizes.tolist(), mix.T, strict=True):
        term = weight[:, None] * shares ** (size - sizes[0])  # The lowest power cancels, and might underflow.
        chance += term
        slope += (size - 1) * term
    return ratio(shares * chance, slope)


def _kernel(shares: Floats, width: float) -> Floats:
    """(bins, edges) weights of the bins between edges, in a window that narrows towards both ends.

    The two outer bins reach to the most extreme bids, and are left out.
    """
    angle = np.arcsin(np.sqrt(shares))
    distance = np.abs((angle[2:-1, None] + angle[1:-2, None]) / 2 - angle)
    reach = np.maximum(width, 1.5 * np.sort(distance, axis=0)[1])
    return np.pad(np.maximum(1 - (distance / reach) ** 2, 0), ((1, 1), (0, 0)))


def _local_linear(shares: Floats, width: float) -> Floats:
    """(bins, edges) weights that turn each bin's total into a rate at each edge."""
    kernel, offset = _kernel(shares, width), (shares[1:, None] + shares[:-1, None]) / 2 - shares
    none, first, second = (np.diff(shares) @ (kernel * offset**power) for power in range(3))
    return np.asarray(kernel * (second - first * offset) / (none * second - first**2))


def _at(table: Floats, place: Floats) -> Floats:
    """Each row of `table` at the fractional positions in the same row of `place`."""
    rows, left = np.arange(len(table))[:, None], np.minimum(place.astype(int), table.shape[1] - 2)
    return np.asarray(table[rows, left] + (place - left) * np.diff(table)[rows, left])
