"""Score, select and pay the nodes of a round log."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.formulations.errors import require_choice, require_positive
from mechopt.formulations.federated.ledger import OUTCOMES, Decision, Ledger
from mechopt.formulations.federated.round_log import RoundLog
from mechopt.formulations.federated.scoring import Scoring
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.base import Deadline
from mechopt.solvers.progress import steps

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_VARIANTS: dict[str, dict[str, Any]] = {
    "varf": {},
    "varf-strict": {"strict": True},
    "varf-permanent": {"strict": True, "permanent": True},
}
_SHOWN = 20


@dataclass(frozen=True, repr=False)
class Payroll(Result):
    """A decision for each round of the log. `to_dataframe()` has a row for each round and node with data."""

    log: RoundLog
    decisions: Sequence[Decision]
    seconds: float

    def _stacked(self, name: str) -> Any:
        return np.array([getattr(decision, name) for decision in self.decisions])

    @cached_property
    def hired(self) -> Any:
        """(rounds, nodes)."""
        return self._stacked("hired")

    @cached_property
    def pay(self) -> Any:
        """(rounds, nodes)."""
        return self._stacked("pay")

    @property
    def status(self) -> str:
        return "complete" if len(self.decisions) == len(self.log.rounds) else "time_limit"

    def _nodes(self) -> list[dict[str, Any]]:
        last = self.decisions[-1]
        columns = {
            "node": self.log.nodes,
            "rounds_hired": self.hired.sum(0).tolist(),
            "pay": self.pay.sum(0).tolist(),
            **{name: getattr(last, name).tolist() for name in ("quality", "reputation", "metric")},
            "outcome": last.outcomes,
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def to_dict(self) -> dict[str, Any]:
        names = np.array(self.log.nodes, dtype=object)
        rounds = [
            {"round": label, "hired": names[hired].tolist(), "pay": pay[hired].tolist()}
            for label, hired, pay in zip(self.log.rounds, self.hired, self.pay, strict=False)
        ]
        totals = {"status": self.status, "total_pay": float(self.pay.sum()), "seconds": self.seconds}
        return totals | {"nodes": self._nodes(), "rounds": rounds, "notes": self._notes()}

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        rounds, nodes = cells = np.nonzero(self.log.sizes[: len(self.decisions)])
        weights = self._stacked("sizes") * self.hired
        totals = weights.sum(1, keepdims=True)
        return pd.DataFrame(
            {
                "round": np.array(self.log.rounds)[rounds],
                "node": np.array(self.log.nodes, dtype=object)[nodes],
                "loss": self.log.losses[cells],
                "size": self.log.sizes[cells],
                **{name: self._stacked(name)[cells] for name in ("quality", "reputation", "metric")},
                "outcome": np.array(OUTCOMES, dtype=object)[self._stacked("codes")[cells]],
                "weight": (weights / np.where(totals > 0, totals, 1))[cells],
                "pay": self.pay[cells],
            }
        )

    def records(self) -> list[dict[str, Any]]:
        return self.to_dataframe().to_dict("records")  # type: ignore[return-value]

    def _notes(self) -> list[str]:
        notes = ["There are no `terms`, so nothing is paid."] if self.log.terms is None else wage_notes(self.decisions)
        if empty := int((~self.hired.any(1)).sum()):
            notes.append(f"Nobody is hired in {empty:,} of the rounds: keep the model as it was in those.")
        if self.status == "time_limit":
            notes.append(f"The time limit passed after {len(self.decisions):,} rounds.")
        return notes

    def page(self) -> Page:
        nodes, notes = self._nodes(), self._notes()
        if len(nodes) > _SHOWN:
            ranked = sorted(nodes, key=lambda node: -node["quality"])
            nodes = ranked[: _SHOWN // 2] + ranked[-_SHOWN // 2 :]
            notes.append(f"These are the {_SHOWN // 2} best and worst by quality; --out and --json have every node.")
        rows = [
            [node["node"][:40], str(node["rounds_hired"]), amount(node["pay"])]
            + [amount(node[name], digits=4) for name in ("quality", "reputation", "metric")]
            + [node["outcome"]]
            for node in nodes
        ]
        totals = f"{self.hired.sum(1).mean():.4g} hired a round, and {amount(self.pay.sum())} paid in all."
        summary = [f"{self.log.describe()}: {totals}", "Figures are exact. Scores are those after the last round."]
        header = ["node", "rounds hired", "pay", "quality", "reputation", "metric", "last round"]
        return Page(self.log.name, summary, header, rows, notes, text_columns=["last round"])

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report.federated.training import hiring_map

        return {"hiring": hiring_map(self.hired, self._stacked("sizes") > 0, self.log.nodes)}


def wage_notes(decisions: Sequence[Decision]) -> list[str]:
    if not (count := sum(int((each.codes == OUTCOMES.index("wage above value")).sum()) for each in decisions)):
        return []
    return [f"In {count:,} cases a node qualified and was not hired, as its wage was not below the value of its work."]


def solve(problem: RoundLog, solver: str | Scoring | None = None, *, time_limit: float | None = None) -> Payroll:
    """Under the log's own scoring, under that with the paper's rules (by name), or under another `Scoring`."""
    if not isinstance(solver, Scoring):
        require_choice("solver", solver or "varf", _VARIANTS)
        solver = replace(problem.scoring, **_VARIANTS[solver or "varf"])
    require_positive("time_limit", time_limit)
    started, deadline, ledger, decisions = perf_counter(), Deadline(time_limit), Ledger(solver, problem.terms), []
    for position in steps("Scoring", len(problem.rounds)):
        decisions.append(
            replace(ledger.record(problem.losses[position], problem.sizes[position]), nodes=tuple(problem.nodes))
        )
        if deadline.passed:
            break
    return Payroll(problem, decisions, perf_counter() - started)


@dataclass(frozen=True, repr=False)
class PayrollComparison(Result):
    """One log under its own scoring and under the paper's two harsher rules."""

    payrolls: dict[str, Payroll]

    def records(self) -> list[dict[str, Any]]:
        return [
            {
                "name": name,
                "rounds": len(payroll.decisions),
                "mean_hired": float(payroll.hired.sum(1).mean()),
                "last_hired": int(payroll.hired[-1].sum()),
                "total_pay": float(payroll.pay.sum()),
                "seconds": payroll.seconds,
            }
            for name, payroll in self.payrolls.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        status = max(payroll.status for payroll in self.payrolls.values())
        return {"status": status, "rows": self.records(), "seconds": sum(row["seconds"] for row in self.records())}

    def page(self) -> Page:
        log, keys = self.payrolls["varf"].log, ("rounds", "mean_hired", "last_hired", "total_pay")
        rows = [[row["name"], *(amount(row[key]) for key in keys), "exact"] for row in self.records()]
        header = ["rule", "rounds", "hired a round", "hired in the last", "total pay", "basis"]
        note = "The losses are as logged. Had another rule been in force, the later ones would have differed."
        return Page(log.name, [log.describe()], header, rows, [note])


def compare(problem: RoundLog, *, time_limit: float | None = None) -> PayrollComparison:
    require_positive("time_limit", time_limit)
    share = None if time_limit is None else time_limit / len(_VARIANTS)
    return PayrollComparison({name: solve(problem, name, time_limit=share) for name in _VARIANTS})
