"""The rules for clearing a book side by side, checked against its LP."""

from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from mechopt.api.markets.books import FIGURES, BookSolution, money, solve
from mechopt.api.markets.choice import add_rows
from mechopt.formulations.errors import require_positive
from mechopt.formulations.markets.order_book import OrderBook
from mechopt.report.page import Page, Result
from mechopt.solvers.base import Deadline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_CHECKED_ORDERS = 20_000


@dataclass(frozen=True, repr=False, eq=False)
class BookComparison(Result):
    """`solutions` has each rule's outcome by name. `upper_bound` is the optimal welfare, or a ceiling on it."""

    problem: OrderBook
    solutions: dict[str, BookSolution]
    notes: list[str]
    seconds: float

    @property
    def upper_bound(self) -> float:
        return self.solutions["uniform"].upper_bound

    def records(self) -> list[dict[str, Any]]:
        return [{"name": name} | {key: getattr(row, key) for key in FIGURES} for name, row in self.solutions.items()]

    def to_dict(self) -> dict[str, Any]:
        head = {"status": self.solutions["uniform"].status, "seconds": self.seconds, "upper_bound": self.upper_bound}
        return head | {"rows": self.records(), "notes": self.notes}

    def page(self) -> Page:
        uniform = self.solutions["uniform"]
        basis = "Optimal welfare (exact):" if uniform.status == "optimal" else "Ceiling on welfare (proven):"
        summary = [self.problem.describe(), f"{basis} {money(self.upper_bound)}. {uniform.clearing_prices()}"]
        rows = [
            [
                row.method,
                *map(money, (row.volume, row.buyer_price, row.seller_price, row.welfare)),
                f"{100 * row.gap:.3g}%",
                money(row.broker_surplus),
                f"{row.seconds:.2g}",
            ]
            for row in self.solutions.values()
        ]
        header = ["rule", "volume", "buyers pay", "sellers get", "welfare", "gap", "broker keeps", "seconds"]
        trade_off = (
            "Prices are means per unit, and welfare takes the orders at their word. A uniform price rewards shading; "
            "McAfee's rule is truthful but gives up trade; VCG is truthful but needs a subsidy."
        )
        return Page(self.problem.name, summary, header, rows, [*self.notes, trade_off])

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report.markets import welfare_bars

        welfare = {row.method: row.welfare for row in self.solutions.values()}
        return self.solutions["uniform"].figures() | {"welfare": welfare_bars(welfare, self.upper_bound)}


def compare(problem: OrderBook, solvers: Any = (), *, time_limit: float | None = None) -> BookComparison:
    require_positive("time_limit", time_limit)
    started, deadline = perf_counter(), Deadline(time_limit)
    solutions = {"uniform": solve(problem, time_limit=time_limit)}
    checked = len(problem) <= _MOST_CHECKED_ORDERS and not problem.all_or_nothing.any()
    notes = add_rows(solutions, partial(solve, problem), ["mcafee", "vcg", *["lp"] * checked], solvers, deadline)
    notes += dict.fromkeys(note for solution in solutions.values() for note in solution.notes)
    return BookComparison(problem, solutions, notes, perf_counter() - started)
