"""The audit: revenue, regret and broken rules, exhaustively where the problem allows and by search elsewhere."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.rules import Incentives, Participation, Rules
from mechopt.formulations.errors import require_count, require_positive
from mechopt.solvers.audit.dominant import MAX_SEARCHED_BIDDERS, DominantSearch
from mechopt.solvers.audit.exhaustive import OutcomeTable, exhaustible
from mechopt.solvers.audit.interim import InterimAudit
from mechopt.solvers.audit.oracle import Oracle
from mechopt.solvers.audit.regret import Regret
from mechopt.solvers.audit.tally import Takings, Tally, Violation
from mechopt.solvers.audit.witness import Fault, Witness
from mechopt.solvers.base import Deadline

_THOROUGH_BIDS, _QUICK_BIDS = 1.6e8, 4e6


@dataclass(frozen=True)
class Audit:
    """`exhaustive` means that every profile and every declared lie was tried. Otherwise all are lower bounds."""

    takings: Takings
    regret: Regret
    violations: dict[Fault, Violation]
    exhaustive: bool
    tolerance: float
    scope: str

    @property
    def witnesses(self) -> list[Witness]:
        """The worst case of each rule that is broken by more than the tolerance."""
        candidates = (self.regret.witness, *(violation.witness for violation in self.violations.values()))
        return [witness for witness in candidates if witness is not None]

    @property
    def passed(self) -> bool:
        return not self.witnesses

    @property
    def inconclusive(self) -> bool:
        return False

    def figures(self) -> dict[str, Any]:
        """The findings as one flat record."""
        takings, regret = self.takings, self.regret
        record: dict[str, Any] = {
            "revenue": takings.revenue,
            "revenue_se": takings.revenue_se,
            "welfare": takings.welfare,
            "welfare_se": takings.welfare_se,
            "regret": regret.mean,
            "regret_se": regret.se,
            "tail_regret": regret.tail,
            "max_regret": regret.worst,
            "regret_rate": regret.rate,
            "strategic_revenue": takings.revenue + regret.revenue_change,
            "strategic_revenue_se": float(np.hypot(takings.revenue_se, regret.revenue_change_se)),
        }
        for fault, violation in self.violations.items():
            name = "ir" if fault == "participation" else fault
            record |= {f"max_{name}_violation": violation.worst, f"{name}_violation_rate": violation.rate}
        return record | {"exhaustive": self.exhaustive, "passed": self.passed, "tolerance": self.tolerance}


@dataclass(frozen=True, kw_only=True)
class Auditor:
    """`tolerance` is in the problem's units. By default it is 1e-6 of a high value, or 1e-5 in single precision.

    A search that is not `thorough` tries a fortieth as many lies. `time_limit` (seconds) cuts a search short.
    """

    ic: Incentives = "dsic"
    ir: Participation | None = None
    tolerance: float | None = None
    seed: int = 0
    thorough: bool = True
    time_limit: float | None = None

    def __post_init__(self) -> None:
        require_positive("tolerance", self.tolerance or None)
        require_positive("time_limit", self.time_limit)
        require_count("seed", self.seed, least=0)

    def takings(self, problem: Auction, mechanism: Any) -> Takings:
        """Revenue and welfare alone."""
        tally = Tally(Oracle(problem, mechanism))
        tally.add_prior(self._rng(), Deadline(self.time_limit))
        return tally.takings()

    def audit(self, problem: Auction, mechanism: Any) -> Audit:
        rules, deadline, rng = Rules(ic=self.ic, ir=self.ir), Deadline(self.time_limit), self._rng()
        oracle = Oracle(problem, mechanism)
        rounding = 1e-6 if oracle.precision < 1e-9 else 1e-5
        tolerance = rounding * problem.value_scale if self.tolerance is None else self.tolerance
        tolerances: dict[Fault, float] = dict.fromkeys(("participation", "budget", "subsidy"), tolerance)
        tolerances["supply"] = rounding
        if rules.interim:
            del tolerances["participation"]
        tally = Tally(oracle, tolerances)

        if exhaustive := exhaustible(problem):
            table = OutcomeTable(tally)
            regret = table.regret(tolerance, bayesian=self.ic == "bic")
            interim = table.interim_participation(tolerance) if rules.interim else None
            scope = f"all {regret.profiles:,} profiles, with lies over the declared types"
        else:
            tally.add_prior(rng, deadline.share(0.25))
            interim = InterimAudit(oracle, rng, tolerance).participation() if rules.interim else None
            budget = _THOROUGH_BIDS if self.thorough else _QUICK_BIDS
            if self.ic == "bic":
                regret = InterimAudit(oracle, rng, tolerance).regret(budget, deadline)
            else:
                regret = DominantSearch(oracle, rng, tolerance).regret(budget, deadline, scout=self.thorough)
            scope = _search_scope(problem, regret, tally.takings(), oracle)
        violations = tally.violations()
        if interim is not None:
            violations["participation"] = interim
        return Audit(tally.takings(), regret, violations, exhaustive, tolerance, scope)

    def _rng(self) -> np.random.Generator:
        # A stream of its own, so that the audit never meets the samples that trained a mechanism with the same seed.
        return np.random.default_rng([self.seed, 0xA0D17])


def _search_scope(problem: Auction, regret: Regret, takings: Takings, oracle: Oracle) -> str:
    lies = "the declared types" if problem.finite else "the prior's range"
    some = f" for {MAX_SEARCHED_BIDDERS} of the bidders" if len(problem.bidders) > MAX_SEARCHED_BIDDERS else ""
    return (
        f"a search{' with gradients' if oracle.differentiable else ''} of {regret.profiles:,} sampled profiles{some}, "
        f"with lies over {lies}; the other rules on {takings.profiles:,} profiles"
    )
