"""How many auctions a trained mechanism clears in a second."""

import numpy as np
import pytest

import mechopt as mo


@pytest.mark.parametrize(("bidders", "items"), [(2, 5), (3, 10)])
def test_clearing(timed, benchmark, bidders, items):
    mechanism = mo.solve(mo.Auction(mo.Bidder(mo.uniform(), count=bidders), items=items), "learned").mechanism
    bids = np.random.default_rng(0).random((200_000, bidders, items))
    outcome, figures = timed(f"clear 200,000 auctions, {bidders}x{items}", "mechopt", lambda: mechanism(bids), rounds=3)
    figures["auctions per second"] = len(bids) / benchmark.stats.stats.median
    assert outcome.allocation.sum(1).max() == 1
