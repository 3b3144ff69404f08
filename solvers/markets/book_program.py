"""A book's welfare optimum from HiGHS: an LP, or a MIP if some orders are all-or-nothing."""

from dataclasses import dataclass, replace

import numpy as np

from mechopt.formulations.arrays import Bools, Floats
from mechopt.formulations.errors import SolverError
from mechopt.formulations.markets.order_book import OrderBook
from mechopt.solvers.base import Deadline
from mechopt.solvers.markets.crossing import Crossing

_FIRST_CORE = 200
_MOST_CUTS = 50


@dataclass(frozen=True)
class Optimum:
    """`ceiling` is a proven bound on welfare, which `filled` reaches if `finished`."""

    filled: Floats
    ceiling: float
    finished: bool = True


def price_ceiling(book: OrderBook, price: float) -> float:
    """Weak duality: at any one price, welfare is at most what the orders would gain by trading as they please."""
    return float((book.quantities * np.maximum(book.margins(price), 0)).sum())


def linear_optimum(book: OrderBook, deadline: Deadline) -> Optimum:
    """The LP of a divisible book, with no help from sorting, so that it is a check on it."""
    from mechopt.solvers.exact.highs import Session

    lot, origin = _lot(book.quantities), float(np.median(book.prices))
    run = Session(book.program(lot, origin=origin)).run(deadline)
    if not run.finished or run.point is None or run.multipliers is None:
        raise SolverError("the LP reached the time limit; sorting needs none (--solver exact)")
    return Optimum(book.fills(run.point, lot), price_ceiling(book, origin + run.multipliers[0] / lot))


def best_fills(book: OrderBook, crossing: Crossing, deadline: Deadline) -> Optimum:
    """Sorting, if that splits no all-or-nothing order. Otherwise a MIP over the orders near the margin.

    Welfare is the price ceiling less what each order loses by not trading as it pleases. So an order that would lose
    more than the best gap so far stays as sorting left it, and the core of free orders grows until that is proven.
    """
    relaxed, price = crossing.filled(), crossing.price()
    ceiling = price_ceiling(book, price)
    if not (book.all_or_nothing & (relaxed > 0) & (relaxed < book.quantities)).any():
        return Optimum(relaxed, ceiling)
    losses = _losses(book, crossing, price)
    ranked, size = np.sort(losses), _FIRST_CORE
    best = Crossing.of(book.buying, np.where(book.all_or_nothing, 0, book.quantities), book.prices).filled()
    while True:
        core = losses <= ranked[min(size, len(book)) - 1]
        filled, finished, gap = _solve_core(book, core, relaxed, price, deadline)
        if filled is not None and book.welfare(filled) >= book.welfare(best):
            best = filled
        outside = losses.min(where=~core, initial=np.inf)
        if not finished:
            return Optimum(best, max(book.welfare(best), ceiling - min(gap, outside)), finished=False)
        gap = np.inf if filled is None else ceiling - book.welfare(best)
        if gap <= outside:
            return Optimum(best, book.welfare(best))
        size = min(4 * int(core.sum()), int(np.searchsorted(ranked, gap, side="right")))


def _lot(quantities: Floats) -> float:
    """A power of two near a typical order, which divides without rounding."""
    return float(2 ** np.round(np.log2(quantities[quantities > 0]).mean())) if quantities.any() else 1.0


def _losses(book: OrderBook, crossing: Crossing, price: float) -> Floats:
    """The least welfare lost by an optimum that changes each order. Divisible ones change nearest the price first."""
    margins = book.margins(price)
    stakes = book.quantities * np.abs(margins)
    losses = np.where(book.quantities > 0, stakes, np.inf)
    for queue in (crossing.demand, crossing.supply):
        orders = queue.orders[~book.all_or_nothing[queue.orders]]
        for outwards in (orders[margins[orders] > 0][::-1], orders[margins[orders] < 0]):
            losses[outwards] = np.append(0, np.cumsum(stakes[outwards]))[:-1]
    return losses


def _solve_core(
    book: OrderBook, core: Bools, relaxed: Floats, price: float, deadline: Deadline
) -> tuple[Floats | None, bool, float]:
    """The best fills that change only the core, if there are any; whether that is proven; and a floor on its loss."""
    from scipy.sparse import csr_array

    from mechopt.formulations.models.blocks import Rows
    from mechopt.solvers.exact.highs import Session

    part = OrderBook(
        book.buying[core], book.quantities[core], book.prices[core], all_or_nothing=book.all_or_nothing[core]
    )
    lot = _lot(part.quantities[part.all_or_nothing])
    program, net = part.program(lot, origin=price), np.array([(part.signs * relaxed[core]).sum() / lot])
    session = Session(replace(program, rows=(replace(program.rows[0], lower=net, upper=net),)))
    for _ in range(_MOST_CUTS):
        try:
            run = session.run(deadline)
        except SolverError:  # A core may be unable to balance. The whole book always can, by not trading.
            if (core | (book.quantities == 0)).all():
                raise
            return None, True, np.inf
        loss = max(price_ceiling(part, price) - run.bound, 0.0)
        if run.point is None:
            return None, run.finished, loss
        chosen = relaxed.copy()
        chosen[core] = part.fills(run.point, lot)
        if (filled := _completed(book, book.all_or_nothing & (chosen > 0))) is not None or not run.finished:
            return filled, run.finished, loss
        # This choice balances only within the solver's tolerance, so forbid it.
        accepted = program.integer & (run.point > 0.5)
        cut = csr_array(np.where(accepted, 1.0, -1.0 * program.integer)[None])
        session.add(Rows.between("exclusion", np.zeros((1, 1), dtype=int), cut, -np.inf, accepted.sum() - 1.0))
    raise SolverError("the all-or-nothing quantities differ by less than the MIP can resolve; round them")


def _completed(book: OrderBook, accepted: Bools) -> Floats | None:
    """The divisible orders cleared exactly around these all-or-nothing ones, or None if they cannot balance."""
    quantities = np.where(book.all_or_nothing & ~accepted, 0, book.quantities)
    first = np.finfo(float).max * book.signs
    filled = Crossing.of(book.buying, quantities, np.where(accepted, first, book.prices)).filled()
    return filled if (filled[accepted] == quantities[accepted]).all() else None
