"""The best total payoff under each notion of equilibrium, side by side."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.api.games import repeated, stage
from mechopt.api.games.wording import amounts
from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import require_positive
from mechopt.formulations.games.repeated import RepeatedGame
from mechopt.formulations.games.stage import Game
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.base import Deadline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Candidates for a row, (candidates, players), and whether time sufficed to find them all.
Found = tuple[Floats, bool]


@dataclass(frozen=True, eq=False, repr=False)
class GameComparison(Result):
    """Each of `rows` has a `name`, `payoffs` (None if there is no such equilibrium), `total`, `basis` and `seconds`."""

    problem: Game | RepeatedGame
    status: str
    rows: list[dict[str, Any]]
    notes: list[str]
    seconds: float

    def to_dict(self) -> dict[str, Any]:
        return {"status": self.status, "seconds": self.seconds, "rows": self.rows, "notes": self.notes}

    def records(self) -> list[dict[str, Any]]:
        return self.rows

    def page(self) -> Page:
        rows = [
            [
                row["name"],
                *(("none", "") if row["payoffs"] is None else (amount(row["total"]), amounts(row["payoffs"]))),
                f"{row['seconds']:.2f}",
                row["basis"],
            ]
            for row in self.rows
        ]
        header = ["outcome", "total", "payoffs", "seconds", "basis"]
        return Page(self.problem.name, [f"{self.problem.describe()}."], header, rows, self.notes, ["payoffs"])

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report.games import totals_figure

        return {"totals": totals_figure({row["name"]: row["total"] for row in self.rows if row["payoffs"]})}


def compare(problem: Game | RepeatedGame, *, time_limit: float | None = None) -> GameComparison:
    """From the worst equilibrium of one play up to the best profile, which needs no incentives."""
    require_positive("time_limit", time_limit)
    table = _Table(Deadline(time_limit))
    game = problem if isinstance(problem, Game) else problem.stage
    table.add("best pure equilibrium", lambda _: _nash(game, "pure", None))
    if len(game.shape) == 2:
        if listed := table.add("best Nash, by enumeration", lambda limit: _nash(game, "extreme", limit)):
            table.add("worst Nash, by enumeration", lambda _: listed, worst=True)
        if isinstance(problem, Game):
            table.add("best Nash, by MIP", lambda limit: _nash(game, "best-nash", limit))
    table.add("best correlated equilibrium", lambda limit: _correlated(game, limit))
    if isinstance(problem, RepeatedGame):
        if problem.target is not None:
            table.add("repeated: target, by trigger", lambda limit: _target(problem, limit))
        table.add("repeated: best subgame-perfect", lambda limit: _perfect(problem, limit), unfinished="ceiling")
    table.add("best profile", lambda _: (game.payoffs.reshape(len(game.shape), -1).T, True))
    rows = sorted(table.rows, key=lambda row: -np.inf if row["total"] is None else float(f"{row['total']:.9g}"))
    status = "optimal" if all(row["basis"] == "exact" for row in rows) else "time_limit"
    return GameComparison(problem, status, rows, table.notes, sum(row["seconds"] for row in rows))


class _Table:
    def __init__(self, deadline: Deadline) -> None:
        self.deadline, self.rows, self.notes = deadline, list[dict[str, Any]](), list[str]()

    def add(
        self, name: str, find: Callable[[float | None], Found], *, worst: bool = False, unfinished: str = "found so far"
    ) -> Found | None:
        began, share = perf_counter(), self.deadline.left / 2
        with stage.noting(self.notes, f"No row for {name!r}"):
            candidates, finished = find(max(share, 1e-3) if share < np.inf else None)
            totals = candidates.sum(axis=1)
            chosen = candidates[totals.argmin() if worst else totals.argmax()].tolist() if len(totals) else None
            row = {"name": name, "total": chosen and sum(chosen), "payoffs": chosen}
            self.rows.append(row | {"basis": "exact" if finished else unfinished, "seconds": perf_counter() - began})
            return candidates, finished
        return None


def _nash(game: Game, solver: str, time_limit: float | None) -> Found:
    solution = stage.solve(game, solver, time_limit=time_limit)
    assert solution.equilibria is not None
    return solution.equilibria.payoffs, solution.status == "optimal"


def _correlated(game: Game, time_limit: float | None) -> Found:
    best = stage.solve(game, "correlated", time_limit=time_limit).correlated
    return (np.zeros((0, 0)), False) if best is None else (best.payoffs[None], True)


def _target(game: RepeatedGame, time_limit: float | None) -> Found:
    solution = repeated.solve(game, "trigger", time_limit=time_limit)
    assert solution.trigger is not None
    assert game.target is not None
    sustained = solution.trigger.holds_at(game.discount)
    return game.stage.at(game.target)[None][: int(sustained)], sustained or solution.status == "optimal"


def _perfect(game: RepeatedGame, time_limit: float | None) -> Found:
    found = repeated.solve(game, "payoff-set", time_limit=time_limit).payoff_set
    assert found is not None
    return found.vertices, found.converged
