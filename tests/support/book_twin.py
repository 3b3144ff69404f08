"""Order books cleared one unit at a time in exact fractions, with none of the product's code."""

from collections import Counter
from fractions import Fraction
from itertools import product
from math import inf
from typing import NamedTuple

import numpy as np
import pytest

import mechopt as mo
from mechopt.markets import OrderBook

# Stands for no limit. It outweighs all the other orders together.
BOUNDLESS = 10**9


class Order(NamedTuple):
    sign: int
    units: int
    limit: Fraction
    trader: int
    whole: bool


def awkward_orders(seed, whole=0.0, unlimited=0.0):
    """Few traders, sizes and prices, so that ties and exact fits are common. Also the size of one unit."""
    rng = np.random.default_rng(seed)
    tick = Fraction(str(rng.choice(["1", "0.1", "0.07", "0.003"])))
    base = int(rng.choice([-3, 0, 1000]))
    most_units = rng.choice([2, 5, 30])
    traders = rng.integers(1, 7)
    orders = []
    for position in range(rng.integers(2, 7 if whole else 11)):
        sign = int(rng.choice([1, -1]))
        free = position > 0 and rng.random() < unlimited
        limit = Fraction(sign * BOUNDLESS) if free else tick * (base + int(rng.integers(8)) + sign)
        units = int(rng.integers(position == 0, most_units + 1))
        orders.append(Order(sign, units, limit, int(rng.integers(traders)), rng.random() < whole))
    return orders, Fraction(str(rng.choice(["1", "0.1", "0.01", "0.7", "1100.1"])))


def as_book(orders, unit, **settings):
    return OrderBook(
        [order.sign > 0 for order in orders],
        [float(order.units * unit) for order in orders],
        [None if abs(order.limit) == BOUNDLESS else float(order.limit) for order in orders],
        all_or_nothing=[order.whole for order in orders],
        traders=[order.trader for order in orders],
        **settings,
    )


def queues(orders):
    """Each side's units, keenest first, as positions of their orders."""
    ranked = sorted(range(len(orders)), key=lambda at: -orders[at].sign * orders[at].limit)
    return ([at for at in ranked if orders[at].sign == sign for _ in range(orders[at].units)] for sign in (1, -1))


def optimum(orders):
    """The highest welfare and the largest volume that reaches it, over every choice of all-or-nothing orders."""
    wholes = [order for order in orders if order.whole]
    parts = [order for order in orders if not order.whole]
    bids, offers = ([parts[at].limit for at in queue] for queue in queues(parts))
    outcomes = []
    for choice in product((False, True), repeat=len(wholes)):
        accepted = [order for order, taken in zip(wholes, choice, strict=True) if taken]
        net = sum(order.sign * order.units for order in accepted)
        fixed = sum(order.sign * order.units * order.limit for order in accepted)
        block_bids = sum(order.units for order in accepted if order.sign > 0)
        for bought in range(max(-net, 0), min(len(bids), len(offers) - net) + 1):
            outcomes.append((fixed + sum(bids[:bought]) - sum(offers[: bought + net]), block_bids + bought))
    return max(outcomes)


def clearing_range(orders, welfare):
    """The least and greatest prices at which what all orders would like to gain is the welfare."""
    candidates = [-BOUNDLESS, *(order.limit for order in orders), BOUNDLESS]
    clearing = [
        price
        for price in candidates
        if sum(order.units * max(order.sign * (order.limit - price), 0) for order in orders) == welfare
    ]
    return (min(clearing), max(clearing)) if clearing else None


def pro_rata_fills(orders, volume):
    levels = Counter((orders[at].sign, orders[at].limit) for queue in queues(orders) for at in queue[:volume])
    sizes = Counter((orders[at].sign, orders[at].limit) for queue in queues(orders) for at in queue)
    return [Fraction(o.units * levels[o.sign, o.limit], sizes[o.sign, o.limit] or 1) for o in orders]


def mcafee(orders, volume):
    """Fills, the buyers' price and the sellers'."""
    sides = list(queues(orders))
    inside = [list(dict.fromkeys(queue[:volume])) for queue in sides]
    if not volume:
        return [0] * len(orders), 0, 0
    prices = [orders[side[-1]].limit for side in inside]
    left_out = [
        orders[queue[volume]].limit for queue in sides if volume < len(queue) and queue[volume] != queue[volume - 1]
    ]
    if len(left_out) == 2 and max(map(abs, left_out)) < BOUNDLESS and prices[1] <= sum(left_out) / 2 <= prices[0]:
        prices = [sum(left_out) / 2] * 2
    else:
        inside = [side[:-1] for side in inside]
    totals = [sum(orders[at].units for at in side) for side in inside]
    shares = {at: Fraction(min(totals), total) for side, total in zip(inside, totals, strict=True) for at in side}
    return [order.units * shares.get(at, 0) for at, order in enumerate(orders)], *prices


def near(expected, unit=1):
    return pytest.approx([float(number * unit) for number in expected], rel=1e-11, abs=1e-9 * float(unit))


def unlimited_filled(orders, fills):
    return sum(fill for order, fill in zip(orders, fills, strict=True) if abs(order.limit) == BOUNDLESS)


def check_book(seed, whole=0.0, unlimited=0.0):
    """Hold every rule to the twin on one awkward book."""
    orders, unit = awkward_orders(seed, whole, unlimited)
    rule, position = [("middle", Fraction(1, 2)), ("offer", 0), ("bid", 1)][seed % 3]
    book = as_book(orders, unit, price_rule=rule)
    best, volume = optimum(orders)
    divisible = not any(order.whole for order in orders)
    served = round(best / BOUNDLESS)
    if not divisible and served < unlimited_filled(orders, [order.units for order in orders]):
        with pytest.raises(mo.NotApplicableError, match="must all be filled"):
            mo.solve(book)
        return
    limits = [order.limit for order in orders if order.units and abs(order.limit) < BOUNDLESS]
    ends = clearing_range(orders, best)
    for solver in ("exact", "lp") if seed % 4 == 0 else ("exact",):
        solution = mo.solve(book, solver)
        # Each unit with no limit counts at the book's highest or lowest limit.
        counted = [max(limits) if order.sign > 0 else -min(limits) for order in orders]
        excess = unlimited_filled(
            orders,
            (BOUNDLESS - np.array(counted))
            * (pro_rata_fills(orders, volume) if divisible else [order.units for order in orders]),
        )
        assert [solution.welfare, solution.upper_bound] == near([best - excess] * 2, unit)
        if ends is None or ends[0] == BOUNDLESS or ends[1] == -BOUNDLESS:
            assert solution.price_range is None
        else:
            assert solution.price_range == tuple(end * inf if abs(end) == BOUNDLESS else float(end) for end in ends)
        if ends is not None and solution.volume:
            low, high = (min(max(end, min(limits)), max(limits)) for end in ends)
            assert solution.price == float(low + position * (high - low))
        if divisible:
            assert solution.filled.tolist() == near(pro_rata_fills(orders, volume), unit)
    if divisible:
        check_mcafee(book, orders, unit, volume)
    check_vcg(book, orders, unit, best, solution.filled)


def check_mcafee(book, orders, unit, volume):
    fills, buy_at, sell_at = mcafee(orders, volume)
    if BOUNDLESS in (abs(buy_at), abs(sell_at)):
        with pytest.raises(mo.NotApplicableError, match="no limit"):
            mo.solve(book, "mcafee")
        return
    solution = mo.solve(book, "mcafee")
    assert solution.filled.tolist() == near(fills, unit)
    payments = [fill * (buy_at if order.sign > 0 else -sell_at) for order, fill in zip(orders, fills, strict=True)]
    assert solution.payments.tolist() == near(payments, unit)


def check_vcg(book, orders, unit, best, filled):
    fills = [(Fraction(fill) / unit).limit_denominator(1000) for fill in filled]
    bills = []
    for trader in dict.fromkeys(order.trader for order in orders):
        own = sum(o.sign * o.limit * fill for o, fill in zip(orders, fills, strict=True) if o.trader == trader)
        bills.append(optimum([order for order in orders if order.trader != trader])[0] - (best - own))
    if max(map(abs, bills)) > BOUNDLESS / 1000:
        with pytest.raises(mo.NotApplicableError, match="unbounded"):
            mo.solve(book, "vcg")
        return
    solution = mo.solve(book, "vcg")
    assert np.bincount(book.owners, solution.payments).tolist() == near(bills, unit)
    if solution.volume and not book.all_or_nothing.any():
        # Up to rounding, every unit changes hands within the book's limits, even for a trader on both sides.
        prices = (book.signs * solution.payments)[filled > 0] / filled[filled > 0]
        assert book.values.min() - 1e-9 <= prices.min() <= prices.max() <= book.values.max() + 1e-9
