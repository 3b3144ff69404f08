"""Train a federation under every rule, over several seeds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.api.federated.training import federation_notes
from mechopt.formulations.errors import require_positive
from mechopt.formulations.federated.federation import Federation
from mechopt.report.page import Page, Result
from mechopt.solvers.base import Deadline
from mechopt.solvers.federated.fedavg import RULES, FedAvg, History
from mechopt.solvers.progress import steps

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SEEDS = 5


def run_rules(problem: Federation, seed: int, device: str, time_limit: float | None = None) -> dict[str, History]:
    """Every rule on the same nodes, first weights and batches. All stop at the round that the time allows VARF."""
    varf = FedAvg(seed=seed, device=device, time_limit=time_limit and time_limit / len(RULES)).run(problem)
    problem = replace(problem, rounds=len(varf.accuracy), slack_from=problem.first_slack_round)
    histories, quota = {"varf": varf}, tuple(varf.hired.sum(1).tolist())
    for rule in RULES[1:]:
        if rule == "oracle" and not varf.faulty.any():
            histories[rule] = histories["all"]
        else:
            histories[rule] = FedAvg(rule=rule, quota=quota, seed=seed, device=device).run(problem)
    return histories


def estimate(name: str, values: Any) -> dict[str, float | None]:
    """The mean over seeds, and its standard error if there are two."""
    error = float(np.std(values, ddof=1) / np.sqrt(len(values))) if len(values) > 1 else None
    return {name: float(np.mean(values)), f"{name}_se": error}


def with_error(row: dict[str, Any], name: str, scale: float = 100, form: str = ".1f") -> str:
    error = row[f"{name}_se"]
    return f"{scale * row[name]:{form}}" + ("" if error is None else f" ± {scale * error:{form.lstrip('+')}}")


@dataclass(frozen=True, repr=False)
class RuleComparison(Result):
    """`histories` has each rule's runs, one for each seed. `gain` is in accuracy over hiring all, seed by seed."""

    problem: Federation
    histories: dict[str, Sequence[History]]
    finished: bool
    seconds: float

    @property
    def rows(self) -> list[dict[str, Any]]:
        finals = {rule: np.array([run.accuracy[-1] for run in runs]) for rule, runs in self.histories.items()}
        return [
            {"name": rule}
            | estimate("accuracy", finals[rule])
            | estimate("gain", finals[rule] - finals["all"])
            | estimate("loss", [run.loss[-1] for run in runs])
            | {name: _last_round(runs, name) for name in ("sound_hired", "faulty_left_out")}
            for rule, runs in self.histories.items()
        ]

    def records(self) -> list[dict[str, Any]]:
        return self.rows

    def to_dict(self) -> dict[str, Any]:
        runs = self.histories["varf"]
        head = {"status": "trained" if self.finished else "time_limit", "seconds": self.seconds}
        return head | {"seeds": len(runs), "rounds": len(runs[0].accuracy), "rows": self.rows}

    def page(self) -> Page:
        runs = self.histories["varf"]
        rows = [
            [
                row["name"],
                with_error(row, "accuracy"),
                with_error(row, "gain", form="+.1f"),
                with_error(row, "loss", 1, ".3f"),
            ]
            + ["" if row[name] is None else f"{row[name]:.0%}" for name in ("sound_hired", "faulty_left_out")]
            for row in self.rows
        ]
        basis = f"Means ± standard errors over {len(runs)} seeds" if len(runs) > 1 else "One seed, so with no errors"
        summary = [self.problem.describe(), f"{basis}, in round {len(runs[0].accuracy)}; {self.seconds:.1f} s"]
        header = ["rule", "accuracy, %", "gain over all", "loss", "sound nodes hired", "faulty left out"]
        notes = ["Lowest-bid and random hire as many as VARF. The oracle knows the faults, but is no ceiling."]
        notes += ["The time limit cut the comparison short."] * (not self.finished)
        return Page(self.problem.name, summary, header, rows, notes + federation_notes(self.problem, runs[0]))

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report.federated.training import learning_curves

        return {"training": learning_curves(self.histories)}


def _last_round(runs: Sequence[History], name: str) -> float | None:
    shares = [share[-1] for run in runs if (share := getattr(run, name)) is not None]
    return float(np.mean(shares)) if shares else None


def compare(
    problem: Federation, *, seed: int = 0, device: str = "cpu", effort: float = 1.0, time_limit: float | None = None
) -> RuleComparison:
    """Five seeds from `seed` on, times `effort`. At a time limit, only seeds that every rule has run are counted."""
    require_positive("effort", effort)
    require_positive("time_limit", time_limit)
    started, deadline, count = perf_counter(), Deadline(time_limit), max(2, round(_SEEDS * effort))
    runs: list[dict[str, History]] = []
    for done in steps("Comparing rules", count):
        if runs and (
            len(runs[0]["varf"].accuracy) < problem.rounds or deadline.left < (perf_counter() - started) / done
        ):
            break
        runs.append(run_rules(problem, seed + done, device, None if runs else time_limit))
    histories: dict[str, Sequence[History]] = {rule: [run[rule] for run in runs] for rule in RULES}
    return RuleComparison(problem, histories, len(runs) == count, perf_counter() - started)
