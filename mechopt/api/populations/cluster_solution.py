"""What `solve` returns for a cluster game: both of its levels."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.api.populations.solution import GameSolution
from mechopt.api.populations.wording import MOST_ROWS, numbers, shortened
from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import NotApplicableError
from mechopt.formulations.populations.clusters import ClusterGame
from mechopt.report.page import Page
from mechopt.solvers.dynamics.ranges import EquilibriumSet, ShareRanges

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mechopt.api.populations.sale import SaleComparison


@dataclass(frozen=True, repr=False)
class ClusterSolution(GameSolution):
    """Also each cluster's `coverage`, `data` and `load`, and the `sale` of the clusters if the game has owners.

    `equilibria` is the set of all equilibria, where the method was exact. `ranges` has its extent, if that was quick.
    """

    problem: ClusterGame
    equilibria: EquilibriumSet | None = None
    ranges: ShareRanges | None = None
    sale: "SaleComparison | None" = None

    @property
    def game_seconds(self) -> float:
        return self.seconds - (0.0 if self.sale is None else self.sale.seconds)

    @property
    def coverage(self) -> Floats:
        return self.problem.coverage(self.shares)

    @property
    def data(self) -> Floats:
        return self.problem.data(self.shares)

    @property
    def load(self) -> Floats:
        return self.problem.load(self.shares)

    @property
    def shares_unique(self) -> bool | None:
        """None if the method does not tell."""
        if self.equilibria is not None:
            return self.equilibria.shares_unique
        return False if self.rest_points is not None and len(self.rest_points.equilibria) > 1 else None

    def share_ranges(self, time_limit: float | None = None) -> ShareRanges:
        """The least and greatest of each share over all equilibria, however many LPs that takes."""
        if self.equilibria is None:
            raise NotApplicableError("ranges need an exact solution of a game with per-worker payoffs")
        return self.equilibria.ranges(time_limit)

    def to_dict(self) -> dict[str, Any]:
        answer = super().to_dict() | {name: getattr(self, name).tolist() for name in ("coverage", "data", "load")}
        answer |= {"workers": self.problem.workers.tolist(), "samples": self.problem.samples.tolist()}
        answer["shares_unique"] = self.shares_unique
        answer |= {name: getattr(self.equilibria, name, None) for name in ("coverage_unique", "load_unique")}
        if self.ranges is not None:
            answer |= {"shares_min": self.ranges.low.tolist(), "shares_max": self.ranges.high.tolist()}
        return answer | ({} if self.sale is None else {"sale": self.sale.to_dict()})

    def records(self) -> list[dict[str, Any]]:
        columns = {"cluster_coverage": np.tile(self.coverage, len(self.shares))}
        if self.ranges is not None:
            columns |= {"share_min": self.ranges.low.ravel(), "share_max": self.ranges.high.ravel()}
        extra = zip(*(column.tolist() for column in columns.values()), strict=True)
        return [row | dict(zip(columns, more, strict=True)) for row, more in zip(super().records(), extra, strict=True)]

    def figures(self) -> dict[str, "Figure"]:
        return super().figures() | ({} if self.sale is None else self.sale.figures())

    def page(self) -> Page:
        if self.sale is not None:
            sale, coverage = self.sale.page(), f"Coverage: {numbers(self.coverage)}"
            summary = [*self._summary(), coverage, *sale.summary]
            return replace(sale, title=self.problem.name, summary=summary, notes=[*self._notes(), *sale.notes])
        if self.rest_points is not None:
            page = super().page()
            return replace(page, summary=[*page.summary, f"Coverage: {numbers(self.coverage)}"])
        game, rows = self.problem, []
        for cluster, name in enumerate(game.clusters):
            shares = [self._share_text(population, cluster) for population in range(min(4, len(self.shares)))]
            rows.append([name, f"{self.coverage[cluster]:.7g}", f"{self.load[cluster]:.5g}", *shares])
        rows, more = shortened(rows, "clusters")
        header = ["cluster", "coverage", "load", *(f"share of population {index + 1}" for index in range(len(shares)))]
        summary = [*self._summary(), f"Mean payoff in each population: {numbers(self.mean_payoffs, MOST_ROWS)}"]
        return Page(game.name, summary, header, rows, [*more, *self._notes()])

    def _share_text(self, population: int, cluster: int) -> str:
        place, ranges = (population, cluster), self.ranges
        if ranges is not None and ranges.high[place] - ranges.low[place] > 1e-8:
            return f"{ranges.low[place]:.4f} to {ranges.high[place]:.4f}"
        return f"{self.shares[place]:.6g}"

    def _notes(self) -> list[str]:
        notes = super()._notes()
        if (found := self.equilibria) is not None and not found.shares_unique:
            loose = {"coverage": not found.coverage_unique, "load": not found.load_unique}
            same = ", ".join(name for name in ("payoffs", *loose) if not loose.get(name))
            notes.append(f"The shares are one equilibrium of a continuum. These are the same in all: {same}.")
            if loose["coverage"]:
                notes.append("Coverage is not unique, as clusters with no reward pool can exchange data.")
            if self.ranges is None:
                notes.append(f"{found.tied_shares:,} shares are tied; `share_ranges()` in Python bounds each.")
        if empty := [name for name, load in zip(self.problem.clusters, self.load, strict=True) if load == 0]:
            notes.append(f"Empty: {', '.join(empty[:MOST_ROWS])}{' and more' * (len(empty) > MOST_ROWS)}.")
        if self.problem.payoff == "literal":
            notes.append("Literal payoffs reward a population for herding, so coverage can depend on the start.")
        return notes
