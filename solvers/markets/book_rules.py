"""Rules that clear a book: a uniform price, McAfee's trade reduction, and VCG."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import InputError, NotApplicableError, SolverError, TooLargeError
from mechopt.formulations.markets.order_book import OrderBook
from mechopt.solvers.base import Deadline
from mechopt.solvers.markets.book_program import Optimum, best_fills, linear_optimum, price_ceiling
from mechopt.solvers.markets.crossing import Crossing, running_total
from mechopt.solvers.markets.timed import Timed
from mechopt.solvers.progress import steps

MAX_VCG_PROGRAMS = 500
# Balancing all-or-nothing orders is a subset-sum problem, which might otherwise never end.
DEFAULT_SECONDS = 60.0


@dataclass(frozen=True)
class Clearing:
    """`filled` and `payments` have an entry per order. A payment is negative where money is received.

    `price` is the one price of all trades, if there is one. `price_range` has every price at which no order would
    rather trade more or less than the optimum gives it; all-or-nothing orders can leave none.
    """

    filled: Floats
    payments: Floats
    price: float | None
    price_range: tuple[float, float] | None
    ceiling: float
    method: str
    status: Literal["optimal", "reduced", "time_limit"] = "optimal"
    notes: tuple[str, ...] = ()


def _crossing(book: OrderBook) -> Crossing:
    return Crossing.of(book.buying, book.quantities, book.prices)


def _equilibrium(book: OrderBook, crossing: Crossing, filled: Floats) -> tuple[float, float] | None:
    """Any price that supports the optimum also clears the book with every order divisible."""
    if book.all_or_nothing.any():
        wanting, margins = filled < book.quantities, book.margins(crossing.price())
        if ((wanting & (margins > 0)) | ((filled > 0) & (margins < 0))).any():
            return None
    return crossing.price_range()


@dataclass(frozen=True, kw_only=True)
class UniformPrice(Timed):
    """The welfare optimum at one price, `position` of the way up the range that clears it (the k-double auction).

    With `program`, HiGHS finds the fills even where sorting could.
    """

    position: float = 0.5
    program: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.position <= 1:
            raise InputError(f"position must lie between 0 and 1, not {self.position}")

    def clear(self, book: OrderBook) -> Clearing:
        crossing, deadline = _crossing(book), Deadline(self.time_limit or DEFAULT_SECONDS)
        if book.all_or_nothing.any():
            best, method = best_fills(book, crossing, deadline), "uniform price, MIP"
        elif self.program:
            best, method = linear_optimum(book, deadline), "uniform price, LP"
        else:
            best, method = best_fills(book, crossing, deadline), "uniform price"
        status: Literal["optimal", "time_limit"] = "optimal" if best.finished else "time_limit"
        filled, supported = best.filled, _equilibrium(book, crossing, best.filled)
        notes = [] if best.finished else ["These are the best fills found in the time limit; raise it (--time-limit)."]
        if not filled.any():
            return Clearing(filled, np.zeros(len(book)), None, supported, best.ceiling, method, status, tuple(notes))
        low, high = crossing.price_range()
        price = min(max((1 - self.position) * low + self.position * high, low), high)
        unit_prices: Floats | float = price
        if supported is None:
            dearest = book.prices.max(where=(filled > 0) & ~book.buying, initial=-np.inf)
            cheapest = book.prices.min(where=(filled > 0) & book.buying, initial=np.inf)
            price = float(np.clip(price, dearest, cheapest)) if dearest <= cheapest else price
            margins = book.margins(price)
            unit_prices = np.where(margins < 0, book.prices, price)
            passed, topped_up = ((filled < book.quantities) & (margins > 0)).sum(), ((filled > 0) & (margins < 0)).sum()
            notes.append(
                f"With all-or-nothing orders, no price suits everyone. Orders that would like more at this "
                f"price: {passed:,}. Orders that would lose at it, and so trade at their own limit: {topped_up:,}."
            )
        payments = book.signs * filled * unit_prices
        return Clearing(filled, payments, price, supported, best.ceiling, method, status, tuple(notes))


class McAfee:
    """McAfee's trade reduction, for orders of any size. No trader with one order gains by misstating its price.

    If the optimum splits no order, and the mean of the best bid and offer left out suits all who are in, it is the
    price. Otherwise the last bid and offer in are dropped and set the two prices, and the longer side is cut pro
    rata. Ties go to the earlier order. With orders of one unit, this is McAfee's own rule.
    """

    def clear(self, book: OrderBook) -> Clearing:
        if book.all_or_nothing.any():
            raise NotApplicableError("McAfee's rule cuts orders pro rata, so it cannot take all-or-nothing ones")
        crossing = _crossing(book)
        demand, supply, filled = crossing.demand, crossing.supply, np.zeros(len(book))
        (whole_bids, bids), (whole_offers, offers) = demand.reached(crossing.volume), supply.reached(crossing.volume)
        buy_at = sell_at = (supply.key(offers) - demand.key(bids)) / 2
        last_bid, last_offer = -demand.key(bids - 1), supply.key(offers - 1)
        reduced = bids > 0 and not ((whole_bids, whole_offers) == (bids, offers) and last_offer <= buy_at <= last_bid)
        if reduced:
            bids, offers, buy_at, sell_at = bids - 1, offers - 1, last_bid, last_offer
        if volume := min(demand.ahead[bids], supply.ahead[offers]):
            for queue, count in ((demand, bids), (supply, offers)):
                share = 1.0 if queue.reached(volume)[0] >= count else volume / queue.ahead[count]
                filled[queue.orders[:count]] = queue.quantities[:count] * share
        payments = filled * np.where(book.buying, buy_at, -sell_at) if volume else np.zeros(len(book))
        shared = book.trader_names is not None and len(book.trader_names) < len(book)
        return Clearing(
            filled,
            payments,
            buy_at if volume and buy_at == sell_at else None,
            crossing.price_range(),
            price_ceiling(book, crossing.price()),
            "McAfee",
            "reduced" if reduced else "optimal",
            ("A trader with several orders can move McAfee's prices with one of them.",) if shared else (),
        )


class VCG(Timed):
    """The welfare optimum, where each trader pays what its presence costs the others. It is truthful, at a deficit.

    A trader's payment is spread over its orders in proportion to their fills.
    """

    def clear(self, book: OrderBook) -> Clearing:
        crossing, deadline = _crossing(book), Deadline(self.time_limit or DEFAULT_SECONDS)
        best = _proven(best_fills(book, crossing, deadline))
        filled = best.filled
        bills = _resolved(book, filled, deadline) if book.all_or_nothing.any() else _sorted(book, crossing, filled)
        traded = np.bincount(book.owners, filled)[book.owners]
        payments = bills[book.owners] * np.divide(filled, traded, out=np.zeros(len(book)), where=traded > 0)
        return Clearing(filled, payments, None, _equilibrium(book, crossing, filled), best.ceiling, "VCG")


def _proven(best: Optimum) -> Optimum:
    if not best.finished:
        raise SolverError("VCG needs proven optima, and the time limit passed first; raise it (--time-limit)")
    return best


def _resolved(book: OrderBook, filled: Floats, deadline: Deadline) -> Floats:
    """Each trader's payment, by clearing the book again without it."""
    winners, bills = np.unique(book.owners[filled > 0]), np.bincount(book.owners, book.margins(0) * filled)
    if len(winners) > MAX_VCG_PROGRAMS:
        raise TooLargeError(
            f"with all-or-nothing orders, VCG needs a MIP for each of the {len(winners):,} traders who trade; "
            f"the limit is {MAX_VCG_PROGRAMS}"
        )
    for step in steps("Pricing each trader", len(winners)):
        sizes = np.where(book.owners == winners[step], 0, book.quantities)
        rest = OrderBook(book.buying, sizes, book.prices, all_or_nothing=book.all_or_nothing)
        without = _proven(best_fills(rest, _crossing(rest), deadline)).filled
        bills[winners[step]] -= book.welfare(filled) - rest.welfare(without)
    return np.asarray(bills, dtype=float)


def _sorted(book: OrderBook, crossing: Crossing, filled: Floats) -> Floats:
    """Each trader's payment, in one pass.

    Without a net buyer, its units go to the others' best unfilled bids and dearest filled offers. Without a net
    seller, they come from the others' lowest filled bids and cheapest unfilled offers.
    """
    net, spare = np.bincount(book.owners, book.signs * filled), book.quantities - filled
    order = np.append(crossing.demand.orders, crossing.supply.orders[::-1])
    order = order[np.argsort(-book.prices[order], kind="stable")]  # Two sorted runs, which merge in linear time.
    # Nobody needs more than the volume, and a vast order would swamp the running totals.
    takers = np.minimum(np.where(book.buying, spare, filled), crossing.volume)
    givers = np.minimum(np.where(book.buying, filled, spare), crossing.volume)
    return _worth(book, order, takers, np.maximum(net, 0)) - _worth(book, order[::-1], givers, np.maximum(-net, 0))


def _worth(book: OrderBook, order: Ints, sizes: Floats, needs: Floats) -> Floats:
    """For each trader, the value of the first `needs` units along `order`, passing over its own."""
    order = order[sizes[order] > 0]
    if not len(order):
        return np.zeros(len(needs))
    sizes, prices, owners = sizes[order], book.prices[order], book.owners[order]
    ahead, value = running_total(sizes), running_total(sizes * prices)
    own = np.flatnonzero(needs[owners] > 0)
    own = own[np.argsort(owners[own], kind="stable")]
    before = running_total(sizes[own])[:-1]
    own = own[ahead[own] - (before - before[np.searchsorted(owners[own], owners[own])]) < needs[owners[own]]]
    passed, passed_value = (np.bincount(owners[own], part[own], len(needs)) for part in (sizes, sizes * prices))
    return np.asarray(np.interp(needs + passed, ahead, value) - passed_value)
