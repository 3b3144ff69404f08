"""Problems that several tests share."""

from pathlib import Path

import mechopt as mo

ROOT = Path(__file__).parents[2]


def alike(prior, bidders, items, budget=None, **settings):
    return mo.Auction(mo.Bidder(prior, count=bidders, budget=budget), items=items, **settings)


def grid(bidders, items, values, **settings):
    return alike(mo.Finite(range(1, values + 1)), bidders, items, **settings)


def uniform(bidders, items, **settings):
    return alike(mo.uniform(), bidders, items, **settings)
