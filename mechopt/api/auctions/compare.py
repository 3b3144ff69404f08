"""Set the optimum, or a ceiling on it, beside learned and classical mechanisms."""

from collections.abc import Mapping
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any, Unpack

from mechopt.api.auctions.bound import ceiling_notes
from mechopt.api.auctions.maps import exact_map
from mechopt.api.auctions.solvers import named_solver
from mechopt.api.options import Options, configured
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.rules import Rules
from mechopt.formulations.errors import NotApplicableError, TooLargeError, printable
from mechopt.formulations.offloading.problem import Offloading
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.audit.audit import Audit, Auditor
from mechopt.solvers.audit.exhaustive import exhaustible
from mechopt.solvers.audit.tally import Takings
from mechopt.solvers.base import Ceiling, Deadline, Design, Solver
from mechopt.solvers.baselines import BASELINES
from mechopt.solvers.bounds.ceiling import EXACT_SECONDS, Bounder
from mechopt.solvers.exact.solver import Exact
from mechopt.solvers.learned.holdout import held_out_takings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Row:
    """One mechanism, with figures from its audit. `gap` is the share of the upper bound that it falls short by."""

    name: str
    design: Design
    audit: Audit
    seconds: float
    gap: float
    held_out: Takings | None

    @property
    def mechanism(self) -> Any:
        return self.design.mechanism

    @property
    def revenue(self) -> float:
        return self.audit.takings.revenue

    @property
    def revenue_se(self) -> float:
        return self.audit.takings.revenue_se

    @property
    def regret(self) -> float:
        return self.audit.regret.mean

    @property
    def label(self) -> str:
        return printable(self.name) + {"approximate": " (approximate)", "time_limit": " (unfinished)"}.get(
            self.design.status, ""
        )

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {"name": self.name, "method": self.design.method, "status": self.design.status}
        record |= self.audit.figures() | {"gap": self.gap, "seconds": self.seconds}
        if self.held_out is not None:
            record |= {"held_out_revenue": self.held_out.revenue, "held_out_revenue_se": self.held_out.revenue_se}
        return record


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """`rows`, best first, under `ceiling`. `left_out` gives the reason for each solver that does not apply."""

    problem: Auction
    rules: Rules
    ceiling: Ceiling
    ceiling_seconds: float
    rows: tuple[Row, ...]
    left_out: dict[str, str]
    seconds: float

    @property
    def upper_bound(self) -> float:
        return self.ceiling.upper_bound

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    def records(self) -> list[dict[str, Any]]:
        return [row.to_dict() for row in self.rows]

    def to_dict(self) -> dict[str, Any]:
        head = {"status": "optimal" if self.ceiling.attained else "bounded", "seconds": self.seconds}
        head |= {"problem": self.problem.name, "objective": self.rules.objective, **vars(self.ceiling)}
        return head | {"rows": self.records(), "left_out": self.left_out, "notes": self._notes()}

    def page(self) -> Page:
        objective, rows = self.rules.objective, []
        for row in self.rows:
            gap = f"{round(row.gap, 4) + 0.0:.2%}"
            rows.append([row.label, amount(*self._reached(row)), gap, _regret_text(row.audit), f"{row.seconds:.2f}"])
        summary = [
            f"{self.problem.describe()}; {self.rules.describe()}",
            f"Highest {objective}: {amount(self.upper_bound)}, {self.ceiling.describe()}, {self.ceiling_seconds:.2f} s",
        ]
        if not self.ceiling.attained and (truthful := self._best_truthful()) is not None:
            lower = amount(*self._reached(truthful))
            summary.append(f"The optimum lies between {lower} and {amount(self.upper_bound)}.")
        return Page(
            self.problem.name, summary, ["mechanism", objective, "gap", "regret", "seconds"], rows, self._notes()
        )

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report import auctions as figures

        bars = [figures.Bar(row.label, *self._reached(row), row.audit.passed) for row in self.rows]
        optimum = next((row.mechanism for row in self.rows if row.design.status in ("optimal", "within_gap")), None)
        learned = [row for row in self.rows if row.design.status in ("trained", "approximate")]
        return figures.gallery(
            bracket=(bars, self.ceiling, self.rules.objective),
            maps={row.label: (self.problem, row.mechanism) for row in learned}
            | exact_map(self.problem, self.rules, optimum),
            regrets={row.label: row.audit.regret for row in self.rows},
            histories={row.label: row.design.history for row in self.rows},
        )

    def _reached(self, row: Row) -> tuple[float, float]:
        return getattr(row.audit.takings, self.rules.objective), getattr(
            row.audit.takings, f"{self.rules.objective}_se"
        )

    def _best_truthful(self) -> Row | None:
        return next((row for row in self.rows if row.audit.passed and row.design.status != "approximate"), None)

    def _notes(self) -> list[str]:
        audits = [row.audit for row in self.rows]
        sampled = any(not audit.takings.exact for audit in audits)
        notes = [
            f"{self.rules.objective.capitalize()} is {'estimated, ± one standard error' if sampled else 'exact'}. "
            f"The gap is to the {'optimum' if self.ceiling.attained else 'ceiling'}.",
            f"Regret is the mean per bidder: {'exact, over' if audits[0].exhaustive else 'a lower bound, from'} "
            f"{audits[0].scope}.",
        ]
        for row in self.rows:
            if row.name == "learned":
                notes.append(f"The best learned mechanism: {row.design.method}.")
            if row.held_out is not None:
                notes.append(f"{row.name} earns {amount(row.held_out.revenue, row.held_out.revenue_se)} held out.")
            notes += [f"{row.name}: {note}" for note in row.design.notes]
            notes += [f"{row.name} fails the audit: {witness.describe()}." for witness in row.audit.witnesses[:1]]
        for reason in dict.fromkeys(self.left_out.values()):
            names = ", ".join(name for name, its in self.left_out.items() if its == reason)
            notes.append(f"Left out {names}: {reason}.")
        return notes + ceiling_notes(self.problem, self.ceiling)


def _usual_solvers(problem: Auction, rules: Rules) -> list[str]:
    if isinstance(problem, Offloading):
        return ["learned", "vcg", "posted-price"]
    names = ["learned", *["myerson-net"] * (problem.items == 1 and rules.objective == "revenue"), *BASELINES]
    names.remove("myerson" if problem.items > 1 else "item-myerson")
    if problem.items == 1:
        names.remove("grand-bundle")
    if not problem.budgets_bind and not problem.unit_demand:
        names.remove("posted-price")
    return names


def _regret_text(audit: Audit) -> str:
    if audit.regret.witness is None:
        return "0" if audit.exhaustive else "none found"
    return f"{'' if audit.exhaustive else '≥ '}{audit.regret.mean:.3g}"


def compare(
    problem: Auction, solvers: Mapping[str, Solver | str] | None = None, **options: Unpack[Options]
) -> Comparison:
    """Run the exact solver, the learners, the baselines and any further `solvers`, and audit each result.

    `time_limit` applies to each solver and to the ceiling separately.
    """
    began, bounder = perf_counter(), configured(Bounder, options)
    entrants: dict[str, Solver] = {"exact": Exact.under(bounder, bounder.time_limit or EXACT_SECONDS, bounder.gap)}
    for label, asked in {**{name: name for name in _usual_solvers(problem, bounder)}, **(solvers or {})}.items():
        if label != "exact":
            entrants[label] = named_solver(asked, options) if isinstance(asked, str) else asked

    designs, left_out = {}, {}
    for name, solver in entrants.items():
        started = perf_counter()
        try:
            designs[name] = solver.design(problem), perf_counter() - started
        except (NotApplicableError, TooLargeError) as error:
            left_out[name] = str(error).split(";")[0]

    exact, ceiling_seconds = designs.get("exact", (None, 0.0))
    started = perf_counter()
    ceiling = bounder.beyond(problem, exact, Deadline(bounder.time_limit))
    ceiling_seconds += perf_counter() - started

    rows = []
    for name, (design, seconds) in designs.items():
        # Dominant-strategy regret is cheaper to search for, and is never below Bayesian regret.
        as_asked = exhaustible(problem) or design.method in ("LP", "MIP")
        rules = {} if as_asked and (problem.joint is None or exhaustible(problem)) else {"ic": "dsic", "ir": None}
        auditor = configured(Auditor, options, **rules, thorough=design.status == "approximate", time_limit=None)
        audit = auditor.audit(problem, design.mechanism)
        gap = ceiling.gap(getattr(audit.takings, bounder.objective))
        held_out = (
            None if design.held_out is None else held_out_takings(design.held_out, design.mechanism, bounder.seed)
        )
        rows.append(Row(name, design, audit, seconds, gap, held_out))
    rows.sort(key=lambda row: (row.design.status != "optimal", round(row.gap, 9)))
    return Comparison(problem, bounder, ceiling, ceiling_seconds, tuple(rows), left_out, perf_counter() - began)
