"""Setting a log's rows aside, with a count for each reason."""

from collections import Counter

import numpy as np

from mechopt.formulations.arrays import Bools, Floats, Ints

ROUNDING = 1e-9


class Screen:
    """Bids are money, negated in procurement. An auction is `spoilt` if it is set aside for a fault in its rows."""

    def __init__(self, auctions: Ints, bids: Floats) -> None:
        self.auctions = auctions
        self.bids = bids
        self.count = int(auctions.max()) + 1
        self.kept = np.ones(len(bids), dtype=bool)
        self.spoilt = np.zeros(self.count, dtype=bool)
        self.set_aside: Counter[str] = Counter()

    def drop(self, rows: Bools, reason: str) -> None:
        if count := int((rows & self.kept).sum()):
            self.set_aside[reason] += count
            self.kept &= ~rows

    def drop_auctions(self, auctions: Bools, reason: str) -> None:
        self.spoilt |= auctions
        self.drop(auctions[self.auctions], reason)

    def highest(self, amounts: Floats, rows: Bools | None = None) -> Floats:
        """For each auction, over the kept rows or those of them in `rows`. It is NaN if there are none."""
        high = np.full(self.count, np.nan)
        np.fmax.at(high, self.auctions, np.where(self.kept if rows is None else self.kept & rows, amounts, np.nan))
        return high

    def shared(self, amounts: Floats, name: str) -> Floats:
        """Each auction's one amount, which any of its rows may give, or NaN if none does."""
        low, high = np.full((2, self.count), np.nan)
        np.fmin.at(low, self.auctions, amounts)
        np.fmax.at(high, self.auctions, amounts)
        self.drop_auctions(high - low > ROUNDING * high, f"in an auction whose rows disagree on the {name}")
        return np.array(high)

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

    def sizes(self, rows: Bools | None = None) -> Ints:
        """How many rows each auction keeps, or how many of `rows`."""
        return np.bincount(self.auctions[self.kept if rows is None else self.kept & rows], minlength=self.count)

    def ranked(self, scale: Floats) -> Floats:
        """The kept bids over their lots' scales, by auction and rising within each."""
        bids = (self.bids / scale[self.auctions])[self.kept]
        order = np.argsort(bids)
        places = self.auctions[self.kept][order] * len(order)
        places += np.arange(len(order))
        places.sort()
        places %= len(order)
        return bids[order[places]]
