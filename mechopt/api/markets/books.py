"""A cleared order book."""

from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.api.choice import Solvers, with_settings
from mechopt.formulations.markets.order_book import OrderBook
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.markets.book_rules import VCG, Clearing, McAfee, UniformPrice

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_NAMED = {
    "exact": UniformPrice(),
    "uniform": UniformPrice(),
    "mcafee": McAfee(),
    "vcg": VCG(),
    "lp": UniformPrice(program=True),
}
SOLVERS = Solvers(_NAMED, (UniformPrice,))
FIGURES = (
    *("status", "method", "seconds", "price", "price_range", "buyer_price", "seller_price", "volume", "welfare"),
    *("upper_bound", "gap", "broker_surplus", "max_ir_violation"),
)

_MOST_SHOWN = 20
_MOST_IN_JSON = 100_000


def cell(value: float | None) -> str:
    """To ten digits, so that an order's quantity and limit read as they were given."""
    return "" if value is None else amount(value, digits=10)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class BookSolution(Result, Clearing):
    """What each order trades and pays. `buyer_price` and `seller_price` are means over the units traded."""

    problem: OrderBook
    seconds: float
    volume: float
    welfare: float
    buyer_price: float | None
    seller_price: float | None
    broker_surplus: float
    max_ir_violation: float

    @property
    def upper_bound(self) -> float:
        return self.ceiling

    @property
    def gap(self) -> float:
        """The share of the optimal welfare that is lost, at most."""
        return _rounded(self.ceiling - self.welfare, self.ceiling) / (self.ceiling or 1.0)

    def to_dict(self) -> dict[str, Any]:
        found = {name: getattr(self, name) for name in FIGURES}
        if len(self.problem) <= _MOST_IN_JSON:
            found |= {"filled": self.filled.tolist(), "payments": self.payments.tolist()}
        return found | {"notes": list(self.notes)}

    def to_dataframe(self) -> "pd.DataFrame":
        """A row for each order, in the book's order."""
        import pandas as pd

        book = self.problem
        columns: dict[str, Any] = {"order": np.arange(1, len(book) + 1)}
        if book.trader_names is not None:
            columns["trader"] = pd.Series(book.trader_names).to_numpy()[book.owners]
        columns["side"] = pd.Categorical.from_codes(book.buying.astype(int), pd.Index(["sell", "buy"]))
        orders = {"quantity": book.quantities, "price": book.prices, "filled": self.filled}
        return pd.DataFrame(columns | orders | {"payment": self.payments + 0.0})

    def records(self) -> list[dict[str, Any]]:
        return self.to_dataframe().to_dict("records")  # type: ignore[return-value]

    def clearing_prices(self) -> str:
        if self.price_range is None:
            return "No single price supports these fills."
        low, high = self.price_range
        if low == high:
            return f"Only the price {cell(low)} clears the book."
        start, end = f" from {cell(low)}" if low > -np.inf else "", f" up to {cell(high)}" if high < np.inf else ""
        return f"Any price{start}{end} clears the book."

    def basis(self) -> str:
        """What `upper_bound` is."""
        return "proven ceiling" if self.status == "time_limit" else "exact optimum"

    def page(self) -> Page:
        book = self.problem
        if not self.volume:
            outcome = "No trade"
        elif self.price is not None:
            outcome = f"{cell(self.volume)} traded at {cell(self.price)}"
        else:
            prices = f"buyers pay {cell(self.buyer_price)} and sellers get {cell(self.seller_price)} on average"
            outcome = f"{cell(self.volume)} traded; {prices}"
        best = f"{self.basis()} {cell(self.ceiling)}" if self.gap else self.basis()
        summary = [
            book.describe(),
            f"{self.method}: {self.status.replace('_', ' ')} after {self.seconds:.2f} s",
            f"{outcome}. {self.clearing_prices()}",
            f"Welfare {cell(self.welfare)} ({best}). The broker keeps {cell(self.broker_surplus)}.",
        ]
        shown, notes = np.arange(len(book)), list(self.notes)
        if len(book) > _MOST_SHOWN:
            ends = [end for end in self.price_range or (self.buyer_price or 0.0,) if np.isfinite(end)]
            shown = np.argpartition(np.abs(book.prices - np.mean(ends or 0.0)), _MOST_SHOWN)[:_MOST_SHOWN]
            shown = shown[np.lexsort((shown, book.prices[shown]))]
            notes.append(f"These are the {_MOST_SHOWN} orders nearest the margin; --out writes them all.")
        header = ["order", "side", "quantity", "limit", "filled", "pays"]
        return Page(book.name, summary, header, list(map(self._line, shown.tolist())), notes, ["side"])

    def _line(self, order: int) -> list[str]:
        book = self.problem
        trader = book.trader_names[book.owners[order]] if book.trader_names else ""
        side = "buy" if book.buying[order] else "sell"
        return [
            f"{order + 1} {trader}".strip(),
            f"{side}, all or nothing" if book.all_or_nothing[order] else side,
            *(cell(column[order]) for column in (book.quantities, book.prices, self.filled, self.payments)),
        ]

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report.markets import curves

        return {"curves": curves(self.problem, self.volume, self.price)}


def _rounded(difference: float, size: float) -> float:
    """Zero for a difference that is only the rounding of sums of this size."""
    return 0.0 if abs(difference) <= 1e-12 * abs(size) else float(difference)


def solve(problem: OrderBook, solver: Any = None, *, time_limit: float | None = None) -> BookSolution:
    started = perf_counter()
    clearing = with_settings(_NAMED.get(solver or "exact", solver), time_limit=time_limit).clear(problem)
    filled, payments, seconds = clearing.filled, clearing.payments, perf_counter() - started
    buying, selling = problem.buying, ~problem.buying
    volume, paid, received = (float(part.sum()) for part in (filled * buying, payments * buying, -payments * selling))
    turnover = float(np.abs(payments).sum())
    losses = np.bincount(problem.owners, payments - filled * problem.margins(0))
    return BookSolution(
        **vars(clearing),
        problem=problem,
        seconds=seconds,
        volume=volume,
        welfare=problem.welfare(filled),
        buyer_price=paid / volume if volume else None,
        seller_price=received / volume if volume else None,
        broker_surplus=_rounded(paid - received, turnover),
        max_ir_violation=_rounded(losses.max(initial=0), turnover),
    )
