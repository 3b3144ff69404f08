"""Audit anyone's mechanism, and set its revenue against the optimum."""

from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

from mechopt.api import verbs
from mechopt.api.auctions.bound import ceiling_notes
from mechopt.api.auctions.maps import exact_map
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.rules import Incentives, Participation, Rules
from mechopt.formulations.errors import printable
from mechopt.report.page import Page, Result, amount, basis
from mechopt.solvers.audit.audit import Audit, Auditor
from mechopt.solvers.audit.witness import Witness
from mechopt.solvers.base import Ceiling
from mechopt.solvers.bounds.ceiling import Bounder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SECONDS = 55.0

_CEILING_SHARE, _CEILING_EFFORT = 0.35, 0.35
_FAULTS = {"participation": "participation", "budget": "budgets", "supply": "supply", "subsidy": "negative payments"}


@dataclass(frozen=True, repr=False)
class Verification(Result):
    """An audit's findings. Each key of `to_dict()`, such as `revenue` or `max_regret`, is an attribute too.

    `optimum` is the exact optimal mechanism, where there is one.
    """

    problem: Auction
    name: str
    mechanism: Any
    rules: Rules
    audit: Audit
    ceiling: Ceiling | None
    optimum: Any
    seconds: float

    def __getattr__(self, name: str) -> Any:
        if "audit" not in vars(self) or name not in (figures := self._figures()):
            raise AttributeError(name)
        return figures[name]

    @property
    def witness(self) -> Witness | None:
        return next(iter(self.audit.witnesses), None)

    @property
    def exceeds_ceiling(self) -> bool:
        """Whether revenue passes the ceiling by more than sampling error and the tolerance explain."""
        takings, slack = self.audit.takings, self.audit.tolerance * len(self.problem.bidders)
        return self.ceiling is not None and takings.revenue - 5 * takings.revenue_se - slack > self.ceiling.upper_bound

    @property
    def passed(self) -> bool:
        """No violation was found. Only an exhaustive audit proves that there is none."""
        # A wide tolerance allows lies, and with them revenue above the ceiling.
        strict = self.audit.tolerance <= 1e-5 * self.problem.value_scale
        return self.audit.passed and not (strict and self.exceeds_ceiling)

    @property
    def inconclusive(self) -> bool:
        return self.audit.inconclusive

    @property
    def verdict(self) -> str:
        if not self.audit.passed:
            faults = (_FAULTS.get(witness.fault, "truthfulness") for witness in self.audit.witnesses)
            return f"Violation found: {', '.join(faults)}."
        if not self.passed:
            return "Violation: the revenue shows that a rule is broken, though the search found no witness."
        if self.audit.exhaustive:
            return f"Truthful and feasible on the declared types, to within {self.audit.tolerance:.2g}."
        return f"No violation above {self.audit.tolerance:.2g} was found. A search cannot prove that there is none."

    def to_dict(self) -> dict[str, Any]:
        witnesses = [witness.to_dict() for witness in self.audit.witnesses]
        evidence = {"witness": next(iter(witnesses), None), "witnesses": witnesses, "notes": self._notes()}
        return {
            "status": "passed" if self.passed else "failed",
            "verdict": self.verdict,
            **self._figures(),
            "seconds": self.seconds,
            **evidence,
        }

    def records(self) -> list[dict[str, Any]]:
        return [{"name": self.name, **self._figures()}]

    def page(self) -> Page:
        audit, takings, regret = self.audit, self.audit.takings, self.audit.regret
        found = "exact" if audit.exhaustive else "lower bound from search"
        rows = [["revenue", amount(takings.revenue, takings.revenue_se), basis(takings.revenue_se)]]
        if self.ceiling is not None:
            rows.append(["upper bound", amount(self.ceiling.upper_bound), self.ceiling.describe()])
            rows.append(["gap", f"{round(self.gap, 4) + 0.0:.2%}", "share of the line above that is not earned"])
        lied = amount(self.strategic_revenue, self.strategic_revenue_se)

        def shown(gain: float, error: float = 0.0) -> str:
            return amount(gain, error, 4) if regret.witness else "0" if audit.exhaustive else "none found"

        rows += [
            ["revenue under the best lies", lied, "all lie at once; " + basis(self.strategic_revenue_se)],
            ["mean regret", shown(regret.mean, regret.se), f"{found}; {regret.rate:.1%} of bidders gain"],
            ["99th percentile of regret", shown(regret.tail), found],
            ["worst regret", shown(regret.worst), found],
        ]
        for fault, label in _FAULTS.items():
            violation = audit.violations[fault]  # type: ignore[index]
            worst = f"{violation.worst:.4g}" if violation.witness else "0" if audit.exhaustive else "none found"
            rows.append([f"worst breach: {label}", worst, f"{found}; {violation.rate:.1%} of bidders"])
        summary = [f"{self.problem.describe()}; {self.rules.describe()}", self.verdict]
        if self.exceeds_ceiling:
            summary.append(f"Revenue is {-self.gap:.2%} above what any truthful, feasible auction can earn.")
        return Page(f"{self.name} on {self.problem.name}", summary, ["figure", "value", "basis"], rows, self._notes())

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report import auctions as figures

        bars = [figures.Bar("honest bids", self.revenue, self.revenue_se, self.passed)]
        if self.audit.regret.witness is not None:
            bars.append(figures.Bar("best lies found", self.strategic_revenue, self.strategic_revenue_se, False))
        return figures.gallery(
            bracket=None if self.ceiling is None else (bars, self.ceiling, "revenue"),
            maps={self.name: (self.problem, self.mechanism)} | exact_map(self.problem, self.rules, self.optimum),
            regrets={self.name: self.audit.regret},
            histories={},
        )

    def _figures(self) -> dict[str, Any]:
        figures = self.audit.figures() | {"upper_bound": None, "confidence": None, "gap": None}
        if (ceiling := self.ceiling) is not None:
            gap = ceiling.gap(self.audit.takings.revenue)
            figures |= {"upper_bound": ceiling.upper_bound, "confidence": ceiling.confidence, "gap": gap}
        return figures | {"exceeds_ceiling": self.exceeds_ceiling, "passed": self.passed}

    def _notes(self) -> list[str]:
        notes = [f"Witness: {witness.describe()}." for witness in self.audit.witnesses]
        notes.append(f"The audit covered {self.audit.scope}." if self.audit.exhaustive else f"From {self.audit.scope}.")
        return notes + (self.problem.caveats() if self.ceiling is None else ceiling_notes(self.problem, self.ceiling))


def verify(
    problem: Auction,
    mechanism: Any,
    *,
    ic: Incentives = "dsic",
    ir: Participation | None = None,
    tolerance: float | None = None,
    seed: int = 0,
    time_limit: float = SECONDS,
    device: str = "cpu",
    ceiling: bool = True,
    name: str | None = None,
) -> Verification:
    """Audit one of our mechanisms, a NumPy function or a torch module that maps bids to (allocation, payments).

    `tolerance` is in the problem's units. `ceiling=False` skips the comparison with the optimum.
    """
    started, rules, seconds = perf_counter(), Rules(ic=ic, ir=ir), time_limit * _CEILING_SHARE * ceiling
    auditor = Auditor(ic=ic, ir=ir, tolerance=tolerance, seed=seed, time_limit=time_limit - seconds)
    audit, highest, optimum = auditor.audit(problem, mechanism), None, None
    if ceiling:
        left = max(seconds, time_limit - (perf_counter() - started))
        bounder = Bounder(ic=ic, ir=ir, seed=seed, device=device, effort=_CEILING_EFFORT, time_limit=left)
        highest, exact = bounder.ceiling(problem)
        optimum = exact.mechanism if exact is not None and exact.status != "time_limit" else None
    name = name or getattr(mechanism, "__name__", type(mechanism).__name__)
    return Verification(problem, printable(name), mechanism, rules, audit, highest, optimum, perf_counter() - started)


def assert_no_violation(problem: Auction, mechanism: Any, **settings: Any) -> Verification:
    """For a test suite: `verify` with no ceiling, which raises `AssertionError` with the witnesses of any violation."""
    __tracebackhide__ = True
    result = verbs.verify(problem, mechanism, **{"ceiling": False, **settings})
    if not result.passed:
        raise AssertionError("\n".join([result.verdict, *(witness.describe() for witness in result.audit.witnesses)]))
    return result
