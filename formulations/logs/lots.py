"""A log's rows, screened and gathered into auctions."""

from collections import Counter
from dataclasses import dataclass, fields

import numpy as np

from mechopt.formulations.arrays import Bools, Floats, Ints

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Lots:
    """Auctions in one orientation and one unit: a bid is money over its lot's `scale`, negated in procurement.

    So the highest bid always wins. `floor` is the existing reserve; where there was none it is 0 in a sale and -inf in
    procurement. `second` is the floor if `size` is 1. `bids` rise within each auction in turn, and `owner` names it.
    """

    scale: Floats
    floor: Floats
    size: Ints
    top: Floats
    second: Floats
    bids: Floats
    owner: Ints

    def __post_init__(self) -> None:
        for field in fields(self):
            getattr(self, field.name).flags.writeable = False

    def __len__(self) -> int:
        return len(self.size)

    def third(self) -> Floats:
        """The third-highest bid, or the floor."""
        return np.where(self.size > 2, self.bids[np.maximum(np.cumsum(self.size) - 3, 0)], self.floor)

    def take(self, chosen: Ints) -> "Lots":
        """These auctions, in this order."""
        size = self.size[chosen]
        owner = np.repeat(np.arange(len(chosen)), size)
        shift = (np.cumsum(self.size) - self.size)[chosen] - (np.cumsum(size) - size)
        bids = self.bids[shift[owner] + np.arange(len(owner))]
        return Lots(self.scale[chosen], self.floor[chosen], size, self.top[chosen], self.second[chosen], bids, owner)


class Screen:
    """Sets rows aside in steps, and counts them by reason. Bids are money, negated in procurement."""

    def __init__(self, auctions: Ints, bids: Floats) -> None:
        self.auctions, self.bids = auctions, bids
        self.count = int(auctions.max()) + 1
        self.kept = np.ones(len(bids), dtype=bool)
        self.set_aside: Counter[str] = Counter()

    def drop(self, rows: Bools, reason: str) -> None:
        if count := int((rows & self.kept).sum()):
            self.set_aside[reason] += count
            self.kept &= ~rows

    def drop_auctions(self, auctions: Bools, reason: str) -> None:
        self.drop(auctions[self.auctions], reason)

    def shared(self, amounts: Floats, name: str) -> Floats:
        """Each auction's one amount, which any of its rows may give, or NaN if none does."""
        low, high = np.full((2, self.count), np.nan)
        np.fmin.at(low, self.auctions, amounts)
        np.fmax.at(high, self.auctions, amounts)
        self.drop_auctions(high - low > _ROUNDING * high, f"in an auction whose rows disagree on the {name}")
        return np.asarray(high)

    def drop_repeats(self, bidders: Ints) -> None:
        """Keep each bidder's best bid in each auction. A negative code is an unnamed bidder, who is no other."""
        pairs = np.where(self.kept & (bidders >= 0), self.auctions * (int(bidders.max()) + 1) + bidders, -1)
        order = np.argsort(pairs)
        pairs.sort()
        again = 1 + np.flatnonzero((pairs[1:] == pairs[:-1]) & (pairs[1:] >= 0))
        np.maximum.at(self.bids, order[np.searchsorted(pairs, pairs[again])], self.bids[order[again]])
        outbid = np.zeros(len(pairs), dtype=bool)
        outbid[order[again]] = True
        self.drop(outbid, "bettered or repeated by the same bidder")

    def drop_absurd(self, scale: Floats) -> None:
        """One slip of a keyboard can outweigh a whole log.

        The fence is as far above the 99th percentile, twice over, as that is above the median, and at least ten times
        it. A lognormal bid passes it once in 10^11 draws.
        """
        sizes = np.abs(self.bids) / scale[self.auctions]
        if (positive := self.kept & (sizes > 0)).any():
            median, high = np.quantile(sizes[positive], [0.5, 0.99], method="lower")
            absurd = positive & (sizes > high * max(10, (high / median) ** 2))
            spoilt = np.bincount(self.auctions, absurd, self.count) > 0
            self.drop_auctions(spoilt, "in an auction with an absurd bid (see keep_outliers)")

    def sizes(self) -> Ints:
        return np.bincount(self.auctions[self.kept], minlength=self.count)

    def lots(self, scale: Floats, floor: Floats) -> Lots:
        """What is left, in an order that owes nothing to the order of the rows or to their labels."""
        sizes = self.sizes()
        bids = self._ranked(scale)
        size, scale, floor = sizes[sizes > 0], scale[sizes > 0], (floor / scale)[sizes > 0]
        last, owner = np.cumsum(size) - 1, np.repeat(np.arange(len(size)), size)
        lots = Lots(scale, floor, size, bids[last], np.where(size > 1, bids[last - 1], floor), bids, owner)
        # Single precision, so that the last digits of a division cannot reorder equal bids.
        unit = np.abs(bids).max(initial=0) or 1
        keys = [(key / unit).astype(np.float32) for key in (floor, bids[last - size + 1], lots.second, lots.top)]
        return lots.take(np.lexsort([scale, size, *keys]))

    def _ranked(self, scale: Floats) -> Floats:
        """The kept bids over their lots' scales, by auction and rising within each."""
        bids = (self.bids / scale[self.auctions])[self.kept]
        order = np.argsort(bids)
        places = self.auctions[self.kept][order] * len(order)
        places += np.arange(len(order))
        places.sort()
        places %= len(order)
        return bids[order[places]]
