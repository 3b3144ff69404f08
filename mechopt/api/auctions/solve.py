"""Design one mechanism for a problem."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import TYPE_CHECKING, Any, Unpack

from mechopt.api.auctions.solvers import named_solver
from mechopt.api.options import Options, configured
from mechopt.files.disk import PathLike
from mechopt.files.mechanisms import save_mechanism
from mechopt.formulations.arrays import Floats
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.errors import InputError
from mechopt.formulations.mechanisms.base import Mechanism
from mechopt.formulations.offloading.table import table_in
from mechopt.report.page import Page, Result, amount, basis
from mechopt.solvers.audit.audit import Auditor
from mechopt.solvers.audit.tally import Takings
from mechopt.solvers.base import Ceiling, Design, Solver, Status
from mechopt.solvers.exact.solver import Exact
from mechopt.solvers.learned.holdout import held_out_takings

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Solution(Result):
    """A mechanism with its expected revenue and welfare, net of costs. A standard error of 0 means exact.

    `status` is why the solver stopped: "optimal", "within_gap", "time_limit", "trained", "approximate" (trained, and
    not truthful) or "baseline".
    `held_out` says that the figures come from observations that training never saw.
    """

    problem: Auction
    mechanism: Mechanism
    status: Status
    method: str
    revenue: float
    revenue_se: float
    welfare: float
    welfare_se: float
    held_out: bool
    ceiling: Ceiling | None
    gap: float | None
    seconds: float
    history: dict[str, Floats]
    notes: tuple[str, ...]

    @property
    def upper_bound(self) -> float | None:
        return None if self.ceiling is None else self.ceiling.upper_bound

    def save(self, path: PathLike) -> None:
        save_mechanism(self.mechanism, path)

    def to_dict(self) -> dict[str, Any]:
        names = "status method revenue revenue_se welfare welfare_se held_out upper_bound gap seconds notes"
        return {name: getattr(self, name) for name in names.split()}

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report import auctions as figures

        maps = {self.method: (self.problem, self.mechanism)}
        return figures.gallery(bracket=None, maps=maps, regrets={}, histories={self.method: self.history})

    def page(self) -> Page:
        where = " on held-out samples" * self.held_out
        rows = [
            ["revenue", amount(self.revenue, self.revenue_se), basis(self.revenue_se) + where],
            ["welfare", amount(self.welfare, self.welfare_se), basis(self.welfare_se) + where],
        ]
        if self.ceiling is not None:
            rows.append(["upper bound", amount(self.ceiling.upper_bound), self.ceiling.describe()])
        if self.gap and self.status != "optimal":
            rows.append(["gap", f"{100 * self.gap:.2g}%", "share of the line above that is not reached"])
        summary = [
            self.problem.describe(),
            f"{self.method}: {self.status.replace('_', ' ')} after {self.seconds:.2f} s",
        ]
        return Page(self.problem.name, summary, ["figure", "value", "basis"], rows, self.notes)


def solve(problem: Auction, solver: Solver | str | None = None, **options: Unpack[Options]) -> Solution:
    """Design a mechanism. The default solver is exact where the problem allows it, and otherwise learned.

    `solver` is a configured solver, or a name that `options` configure.
    """
    started, notes = perf_counter(), problem.caveats()
    if solver is None:
        obstacle = configured(Exact, options).obstacle(problem)
        solver = "exact" if obstacle is None else "learned"
        if obstacle is not None:
            notes.append("No exact solver covers this problem, so the mechanism is learned; `bound` gives a ceiling.")
    if isinstance(solver, str):
        solver = named_solver(solver, options)
    elif clash := [name for name, value in options.items() if getattr(solver, name, value) != value]:
        raise InputError(f"set {', '.join(clash)} on the solver object, or name the solver instead")
    design = solver.design(problem)

    seed = options.get("seed", getattr(solver, "seed", 0))
    takings = _takings(problem, design, seed)
    if table_in(design.mechanism) is not None:
        notes.append("The mechanism is defined on the declared types only.")
    return Solution(
        problem,
        design.mechanism,
        design.status,
        design.method,
        revenue=takings.revenue,
        revenue_se=takings.revenue_se,
        welfare=takings.welfare,
        welfare_se=takings.welfare_se,
        held_out=design.held_out is not None,
        ceiling=design.ceiling,
        gap=design.ceiling.gap(getattr(takings, solver.objective))
        if design.ceiling and isinstance(solver, Exact)
        else None,
        seconds=perf_counter() - started,
        history=design.history,
        notes=(*design.notes, *notes),
    )


def _takings(problem: Auction, design: Design, seed: int) -> Takings:
    """The solver's figures where it has exact ones, and otherwise the audit's."""
    if design.held_out is not None:
        return held_out_takings(design.held_out, design.mechanism, seed)
    if design.revenue is not None and design.welfare is not None:
        return Takings(design.revenue, 0.0, design.welfare, 0.0, profiles=0, exact=True)
    takings = Auditor(seed=seed).takings(problem, design.mechanism)
    if design.revenue is not None:
        return replace(takings, revenue=design.revenue, revenue_se=0.0)
    return takings if design.welfare is None else replace(takings, welfare=design.welfare, welfare_se=0.0)
