"""The sweep verb, and its table."""

import os
from collections import Counter
from dataclasses import dataclass
from math import log10
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import TYPE_CHECKING, Any

from mechopt.api.options import Options, configured
from mechopt.api.sweeps.job import CEILING
from mechopt.api.sweeps.running import Figures, run_locally, run_on_cluster
from mechopt.files.disk import PathLike
from mechopt.files.sweeps import Job, Journal, Plan, load_plan
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.rules import Rules
from mechopt.formulations.errors import InputError, located, require_choice, require_count
from mechopt.formulations.words import counted
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.progress import task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FAILURES = ("failed", "out_of_time", "out_of_memory")
_MOST_SHOWN = 200


@dataclass(frozen=True, repr=False)
class Sweep(Result):
    """`rows` has a dict for each job, in the file's order. `ran` of them ran now, and the rest in an earlier run."""

    plan: Plan
    rows: list[dict[str, Any]]
    ran: int
    seconds: float

    def records(self) -> list[dict[str, Any]]:
        return self.rows

    def to_dict(self) -> dict[str, Any]:
        head = {"status": "finished", "name": self.plan.name, "ran": self.ran, "seconds": self.seconds}
        return head | {"rows": self.rows, "notes": list(self.page().notes)}

    def page(self) -> Page:
        objective, groups = self.plan.options.get("objective", "revenue"), dict[tuple[str, str], list[Figures]]()
        for row in self.rows:
            groups.setdefault((row["problem"], row["solver"]), []).append(row)

        def cells(rows: list[Figures]) -> list[str]:
            def middle(name: str, form: str) -> str:
                found = [row[name] for row in rows if row.get(name) is not None]
                return format(round(median(found), 9) + 0.0, form) if found else ""

            # One seed's figure keeps its own standard error, which a mean over seeds would not.
            reached = sorted((row for row in rows if objective in row), key=lambda row: row[objective])
            shown = reached[len(reached) // 2] if reached else None
            value = (
                amount(shown[objective], shown.get(f"{objective}_se", 0.0)) if shown else middle("upper_bound", ".7g")
            )
            status = ", ".join(dict.fromkeys(row["status"].replace("_", " ") for row in rows))
            return [
                status,
                value,
                middle("gap", ".2%"),
                middle("regret", ".2g"),
                middle("seconds", ".2f"),
                middle("peak_mb", ".0f"),
            ]

        table = [[*names, *cells(rows)] for names, rows in list(groups.items())[:_MOST_SHOWN]]
        notes = [
            "Figures are medians over seeds. The gap is to the optimum where one was found, and otherwise to the "
            "ceiling. Regret is a lower bound, unless results.csv marks its audit exhaustive."
        ]
        if len(groups) > _MOST_SHOWN:
            notes.append(f"results.csv has all {len(groups):,} rows.")
        troubles = Counter((row["solver"], row["message"].split(";")[0]) for row in self.rows if "message" in row)
        notes += [f"{solver}, {counted(count, 'job')}: {why}." for (solver, why), count in troubles.most_common(10)]
        summary = [f"{len(self.rows):,} jobs, of which {self.ran:,} ran now, in {self.seconds:.1f} s."]
        header = ["problem", "solver", "status", objective, "gap", "regret", "seconds", "peak MB"]
        return Page(self.plan.name, summary, header, table, notes, text_columns=["solver", "status"])

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report.sweeps import scaling

        axes = {case.family: list(case.settings) for case in self.plan.cases}
        return scaling(self.to_dataframe(), axes, self.plan.time_limit)


def sweep(
    spec: PathLike,
    out: PathLike,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    retry: bool = False,
    export: str | None = None,
) -> Sweep:
    """Run the jobs of a sweep file that the folder `out` does not hold yet, and write results.csv and report.html.

    They run in `workers` local processes, or on the Dask cluster of a `scheduler`. `retry` also runs those that failed.
    `export`, "lp" or "mps", writes each problem's program too, with an index of the known optima.
    """
    started, plan = perf_counter(), load_plan(spec)
    if workers is not None:
        require_count("workers", workers, 1024)
        if scheduler is not None:
            raise InputError("a cluster has its own workers, so give either workers or a scheduler")
    require_choice("format", export or "lp", ("lp", "mps"))
    with located(spec):
        sizes, jobs = _checked(plan)
    journal = Journal(out)
    with journal.alone():
        done = {job.key: figures for job in jobs if (figures := journal.read(job)) is not None}
        done = {key: figures for key, figures in done.items() if not (retry and figures["status"] in _FAILURES)}
        waiting = list({job.key: job for job in jobs if job.key not in done}.values())
        with task("Running the sweep", len(waiting)) as advance:

            def keep(job: Job, figures: Figures) -> None:
                journal.write(job, figures)
                done[job.key] = figures
                advance()

            if scheduler is None:
                run_locally(waiting, keep, workers or os.cpu_count() or 1)
            elif waiting:
                run_on_cluster(waiting, keep, scheduler)
        rows = [_labels(job) | sizes[job.case.name] | done[job.key] for job in jobs]
        _add_gaps(rows, plan.options.get("objective", "revenue"))
        result = Sweep(plan, rows, len(waiting), perf_counter() - started)
        result.save(Path(out) / "results.csv")
        result.save_report(Path(out) / "report.html")
        if export is not None:
            from mechopt.api.sweeps.instances import export_family

            export_family(plan, rows, Path(out) / "instances", export)
    return result


def _checked(plan: Plan) -> tuple[dict[str, Figures], list[Job]]:
    """Each problem's size, and the jobs. A mistake in the file shows now, and not as a thousand failed rows."""
    for name in plan.options:
        require_choice("option", name, sorted(set(Options.__annotations__) - {"seed", "time_limit", "checkpoint"}))
    configured(Rules, plan.options)  # type: ignore[arg-type]
    sizes, jobs = {}, []
    for case in plan.cases:
        with located(case.name):
            problem = case.load()
            sizes[case.name] = {"kind": problem.kind} | (
                _auction_size(problem, plan) if isinstance(problem, Auction) else {}
            )
        if plan.ceiling and isinstance(problem, Auction):
            jobs.append(plan.job(case, CEILING, 0))
        jobs += [plan.job(case, solver, seed) for solver in plan.solvers for seed in plan.seeds]
    return sizes, jobs


def _auction_size(problem: Auction, plan: Plan) -> Figures:
    from mechopt.api.auctions.solvers import SOLVERS

    for solver in plan.solvers:
        SOLVERS.pick(solver)
    return {"log10_profiles": log10(problem.profile_count)} if problem.profile_count else {}


def _labels(job: Job) -> Figures:
    case = job.case
    settings = {
        f"vary.{key}": str(value) if isinstance(value, list | dict) else value for key, value in case.settings.items()
    }
    return {"problem": case.name, "family": case.family, **settings, "solver": job.solver, "seed": job.seed}


def _add_gaps(rows: list[Figures], objective: str) -> None:
    """Only the ceiling job's bound can be a sampled one, so taking the lowest costs no confidence."""
    bounds: dict[str, float] = {}
    for row in rows:
        if "upper_bound" in row:
            bounds[row["problem"]] = min(row["upper_bound"], bounds.get(row["problem"], float("inf")))
    for row in rows:
        if objective in row and bounds.get(row["problem"], 0) > 0:
            row["gap"] = 1 - row[objective] / bounds[row["problem"]]
