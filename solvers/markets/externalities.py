"""What each trader's presence in a book costs the others, which is its VCG payment."""

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import NotApplicableError, TooLargeError
from mechopt.formulations.markets.order_book import OrderBook
from mechopt.solvers.base import Deadline
from mechopt.solvers.markets.book_program import best_fills
from mechopt.solvers.markets.crossing import ROUNDING, Crossing, running_total
from mechopt.solvers.progress import steps

MAX_VCG_PROGRAMS = 500

_QUICK_ORDERS = 100_000  # So few are priced even when the time is up.
_UNBOUNDED = (
    "one trader decides whether another's order with no limit is filled, so its VCG payment is unbounded; "
    "give such orders a limit, such as the market's price cap"
)


def externalities(book: OrderBook, crossing: Crossing, filled: Floats, deadline: Deadline) -> Floats | None:
    """Each trader's payment for the optimal fills, or None if it cannot be proven in time.

    Without a net buyer, its units go to the others' best unfilled bids and dearest filled offers. Without a net
    seller, they come from the others' lowest filled bids and cheapest unfilled offers.
    """
    if book.all_or_nothing.any():
        return _by_clearing_again(book, filled, deadline)
    net = np.bincount(book.owners, book.signs * filled)
    falling = np.append(crossing.demand.orders, crossing.supply.orders[::-1])
    falling = falling[np.argsort(-book.prices[falling], kind="stable")]  # Two sorted runs, which merge in linear time.
    bills = np.zeros(len(net))
    for sign, queue in ((1, falling), (-1, falling[::-1])):
        if deadline.passed and len(book) > _QUICK_ORDERS:
            return None
        sizes = np.where(book.signs == sign, book.quantities - filled, filled)
        bills += sign * _worth(book, queue, sizes, np.maximum(sign * net, 0), crossing.volume)
    return bills


def _by_clearing_again(book: OrderBook, filled: Floats, deadline: Deadline) -> Floats | None:
    winners = np.unique(book.owners[filled > 0])
    if len(winners) > MAX_VCG_PROGRAMS:
        raise TooLargeError(
            f"with all-or-nothing orders, VCG needs a MIP for each of the {len(winners):,} traders who trade; "
            f"the limit is {MAX_VCG_PROGRAMS}"
        )
    bills = np.bincount(book.owners, book.margins(0) * filled).astype(float)
    for step in steps("Pricing each trader", len(winners)):
        rest = book.without(winners[step])
        try:
            best = best_fills(rest, Crossing.of_book(rest), deadline)
        except NotApplicableError:
            raise NotApplicableError(_UNBOUNDED) from None
        if best.status != "optimal" or deadline.passed:
            return None
        bills[winners[step]] -= book.welfare(filled) - book.welfare(best.filled)
    return bills


def _worth(book: OrderBook, queue: Ints, sizes: Floats, needs: Floats, volume: float) -> Floats:
    """For each trader, the value of the first `needs` units along `queue`, passing over its own."""
    queue = queue[sizes[queue] > 0]
    if not needs.any() or not len(queue):
        return np.zeros(len(needs))
    # Nobody needs more than this, and a vast order would swamp the running totals.
    sizes = np.minimum(sizes[queue], needs.max())
    owners = book.owners[queue]
    ahead = running_total(sizes)
    passed = _passed_over(owners, sizes, ahead, needs)
    reach = needs + np.bincount(owners[passed], sizes[passed], len(needs))
    if (unlimited := book.unlimited[queue]).any():
        _require_bounded(owners, np.where(unlimited, sizes, 0.0), ahead, passed, reach, volume)
    # Prices are measured from the first, so that nothing large cancels.
    first_price = book.values[queue[0]]
    worth = sizes * (book.values[queue] - first_price)
    own_worth = np.bincount(owners[passed], worth[passed], len(needs))
    return np.asarray(needs * first_price + (np.interp(reach, ahead, running_total(worth)) - own_worth))


def _passed_over(owners: Ints, sizes: Floats, ahead: Floats, needs: Floats) -> Ints:
    """The places of each trader's own orders that come before the others' units meet its needs.

    Where those are met exactly, rounding may put the stop on either side of an own order. That changes nothing, so
    long as every own order before the stop is passed over.
    """
    own = np.flatnonzero(needs[owners] > 0)
    own = own[np.argsort(owners[own], kind="stable")]
    traders = owners[own]
    own_ahead = running_total(sizes[own])[:-1]
    own_ahead -= own_ahead[np.searchsorted(traders, traders)]
    early = ahead[own] - own_ahead < needs[traders]
    stop = np.full(len(needs), -1)
    np.maximum.at(stop, traders[early], own[early])
    return np.asarray(own[own <= stop[traders]])


def _require_bounded(
    owners: Ints, unlimited: Floats, ahead: Floats, passed: Ints, reach: Floats, volume: float
) -> None:
    """No trader may reach into the units that the others trade with no limit."""
    own = np.bincount(owners[passed], unlimited[passed], len(reach))
    others = np.interp(reach, ahead, running_total(unlimited)) - own
    if (others > 100 * ROUNDING * np.maximum(reach, volume)).any():
        raise NotApplicableError(_UNBOUNDED)
