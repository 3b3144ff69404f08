"""Mechanisms whose faults are known in closed form, for values uniform on [0, 1]."""

import numpy as np


def second_price(bids):
    wins = np.eye(bids.shape[1])[bids.argmax(1)].transpose(0, 2, 1)
    return wins, (wins * np.sort(bids, 1)[:, None, -2]).sum(2)


def first_price(bids):
    """Mean regret is items / (n (n + 1)), and the best lie sits at a jump."""
    wins, _ = second_price(bids)
    return wins, (wins * bids).sum(2)


def last_item_at_first_price(bids):
    wins, _ = second_price(bids)
    return wins, second_price(bids[..., :-1])[1] + first_price(bids[..., -1:])[1]


def shaded_first_price(bids):
    """The first-price equilibrium, played on the bidder's behalf: Bayesian-truthful, but not dominant."""
    wins, payments = first_price(bids)
    return wins, payments * (1 - 1 / bids.shape[1])


def all_pay(bids):
    """Bayesian-truthful and rational on average, though losers pay."""
    n = bids.shape[1]
    return second_price(bids)[0], (bids**n).sum(2) * (n - 1) / n


def _secret_discount(knows_the_secret):
    """Half of each item for each of two bidders, free, except that the last item is only for those in the know."""

    def mechanism(bids):
        allocation = np.full(bids.shape, 0.5)
        allocation[:, :, -1] *= knows_the_secret(bids)
        return allocation, np.zeros(bids.shape[:2])

    return mechanism


# In each of these the mean regret is 0.25 and the worst 0.5.
narrow_window = _secret_discount(lambda bids: abs(bids[:, :, 0] - 0.618) < 2e-4)
two_bids_together = _secret_discount(lambda bids: (abs(bids[:, :, :2] - [0.27, 0.81]) < 0.004).all(2))
moving_window = _secret_discount(lambda bids: abs(bids[:, :, 0] - 0.1 - 0.7 * bids[:, ::-1, 1]) < 5e-4)


def discount_at_a_jump(bids):
    """One bidder. The price is the bid from 0.3 up, so value v gains v - 0.3, and 0.245 on average."""
    buys = (bids >= 0.3).astype(float)
    return buys, (buys * bids).sum(2)
