"""Sell clusters to model owners in each of the ways that we know, side by side."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from mechopt.formulations.errors import InputError, require_choice
from mechopt.formulations.populations.game import named
from mechopt.formulations.populations.owners import Owners
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.dynamics.selling import SaleFigures, sell
from mechopt.solvers.learned.learners import MyersonNet

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLACES = ("1st", "2nd", "3rd")


@dataclass(frozen=True, repr=False)
class SaleComparison(Result):
    """`result["MyersonNet"]` is one of the `rows`, and its `sale` can be called on reported needs."""

    rows: tuple[SaleFigures, ...]
    clusters: tuple[str, ...]
    seconds: float

    def __getitem__(self, name: str) -> SaleFigures:
        require_choice("sale", name, names := [row.name for row in self.rows])
        return self.rows[names.index(name)]

    @property
    def myerson_revenue(self) -> float:
        """The most that any truthful auction can expect for the first cluster, sold on its own. It is exact."""
        return float(self["Myerson"].revenues[self.rows[0].sale.order[0]])

    def to_dict(self) -> dict[str, Any]:
        rows = [
            {name: getattr(row, name) for name in ("name", "revenue", "revenue_se", "welfare", "welfare_se")}
            | {"revenues": row.revenues.tolist(), "revenues_se": row.revenues_se.tolist()}
            | {"truthful": row.waiting is None, "waiting": row.waiting and asdict(row.waiting)}
            for row in self.rows
        ]
        head = {"status": "trained", "seconds": self.seconds, "order": self.rows[0].sale.order.tolist()}
        return head | {"myerson_revenue": self.myerson_revenue, "rows": rows, "notes": self._notes()}

    def records(self) -> list[dict[str, Any]]:
        return [
            {"sale": row.name, "round": position + 1, "cluster": self.clusters[cluster]}
            | {"coverage": row.sale.coverage[cluster], "revenue": row.revenues[cluster]}
            | {"revenue_se": row.revenues_se[cluster]}
            for row in self.rows
            for position, cluster in enumerate(row.sale.order)
        ]

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report.cluster_sales import revenue_and_waiting

        return {"sale": revenue_and_waiting(self.rows)}

    def page(self) -> Page:
        sale, rows = self.rows[0].sale, []
        shown = sale.order[: len(_PLACES)]
        for row in self.rows:
            rounds = [amount(row.revenues[cluster], row.revenues_se[cluster], 6) for cluster in shown]
            totals = amount(row.revenue, row.revenue_se, 6), amount(row.welfare, row.welfare_se, 6)
            waiting = "truthful" if row.waiting is None else amount(row.waiting.gain, row.waiting.gain_se, 3)
            rows.append([row.name, *rounds, *totals, waiting])
        header = [
            "sale",
            *(f"sold {place}" for place in _PLACES[: len(shown)]),
            "revenue",
            "welfare",
            "waiting gains",
        ]
        order = ", ".join([self.clusters[cluster] for cluster in shown] + ["..."] * (len(sale.order) > len(shown)))
        summary = [f"Owners: {len(sale.owners)}, who value by {sale.owners.valuation}. Order of sale: {order}"]
        return Page("cluster sale", summary, header, rows, self._notes())

    def _notes(self) -> list[str]:
        one_shot, notes = self.rows[-1].sale, []
        notes.append(
            "Second price and Myerson are exact in the first round, where Myerson is the optimum; later it keeps "
            "that round's rule, and is not. "
            "All else is simulated with honest bids (± standard error)."
        )
        for row in self.rows[-2:-1]:
            if (plan := row.waiting) is not None and plan.worst > 0:
                notes.append(
                    f"Selling in rounds is not truthful. Under {row.name}, owner {plan.owner + 1} expects "
                    f"{plan.honest:.3g} if honest and {plan.honest + plan.gain:.3g} by sitting out {plan.rounds} "
                    f"round{'s' * (plan.rounds > 1)}; in one sale, waiting gained {plan.worst:.3g}. "
                    "Other plans may gain more."
                )
        if not getattr(one_shot, "efficient", True):
            notes.append("The one-shot sale packs these many clusters into lots: truthful, but not the most welfare.")
        if unsold := len(one_shot.coverage) - len(one_shot.order):
            notes.append(f"Clusters that have no data, and are not sold: {unsold}.")
        return notes + one_shot.owners.needs.caveats()


def sell_clusters(
    coverage: ArrayLike,
    owners: Owners,
    *,
    learn: bool = True,
    clusters: Sequence[str] | None = None,
    seed: int = 0,
    time_limit: float | None = None,
    device: str = "cpu",
    effort: float = 1.0,
) -> SaleComparison:
    """Second price, Myerson's auction and MyersonNet in rounds, and a truthful one-shot sale.

    `learn=False` leaves out MyersonNet, and so needs no torch. `time_limit` bounds its training.
    `effort` multiplies both the training and the simulation.
    """
    if not isinstance(owners, Owners):
        raise InputError(f"owners must be an Owners, not {type(owners).__name__}")
    started, learner = perf_counter(), MyersonNet(seed=seed, device=device, time_limit=time_limit, effort=effort)
    rows = sell(coverage, owners, learner if learn else None, seed, effort)
    return SaleComparison(tuple(rows), named("cluster", len(rows[0].revenues), clusters), perf_counter() - started)
