"""A game's exact equilibrium beside what the dynamics, and any baselines, reach."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.api.populations.cluster_solution import ClusterSolution
from mechopt.api.populations.methods import GameSolver, Reached, has_potential, reach
from mechopt.api.populations.solution import GameSolution
from mechopt.api.populations.solve import solve
from mechopt.api.populations.wording import nested, numbers, shares_text
from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import InputError, SolverError, require_positive
from mechopt.formulations.populations.clusters import ClusterGame
from mechopt.formulations.populations.game import EvolutionaryGame
from mechopt.formulations.populations.groups import GroupGame
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.base import Deadline
from mechopt.solvers.dynamics.basins import Basins, basins_of
from mechopt.solvers.dynamics.group_rivals import Clustering, best_split, clustered_shares
from mechopt.solvers.dynamics.replicator import Replicator

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SECONDS_A_ROW = 10.0
_STARTS, _MOST_SHARES_FOR_BASINS, _DRAWS = 400, 50, 20


@dataclass(frozen=True)
class GameRow:
    """One method. `distance` is from the first row: the largest difference in any coverage, or else in any share.

    `total_profit` is given for group games.
    """

    name: str
    status: str
    shares: Floats
    nash_gap: float
    distance: float
    seconds: float
    basis: str
    total_profit: float | None = None
    total_profit_se: float = 0.0


@dataclass(frozen=True, repr=False)
class GameComparison(Result):
    """The `solution`, a row for each method, and the `basins` of random starts if the game is small."""

    solution: GameSolution
    rows: tuple[GameRow, ...]
    basins: Basins | None
    notes: tuple[str, ...]
    seconds: float

    def records(self) -> list[dict[str, Any]]:
        game = self.solution.problem
        records = [vars(row) | {"shares": nested(game, row.shares)} for row in self.rows]
        for record, row in zip(records, self.rows, strict=True):
            if isinstance(game, ClusterGame):
                record["coverage"] = game.coverage(row.shares).tolist()
            if not isinstance(game, GroupGame):
                del record["total_profit"], record["total_profit_se"]
        return records

    def to_dict(self) -> dict[str, Any]:
        answer: dict[str, Any] = self.solution.to_dict() | {"seconds": self.seconds, "rows": self.records()}
        if (basins := self.basins) is not None:
            parts = zip(basins.attractors, basins.fractions.tolist(), basins.fractions_se.tolist(), strict=True)
            game = self.solution.problem
            answer["basins"] = [{"shares": nested(game, end), "fraction": f, "fraction_se": se} for end, f, se in parts]
        return answer | {"notes": [*answer["notes"], *self.notes]}

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report.populations import basin_map

        basins = {} if self.basins is None else {"basins": basin_map(self.solution.problem, self.basins)}
        return self.solution.figures() | basins

    def page(self) -> Page:
        game, solved, rows = self.solution.problem, self.solution.page(), []
        for row in self.rows:
            end = numbers(game.coverage(row.shares), 3) if isinstance(game, ClusterGame) else numbers(row.shares[0], 3)
            total = [] if row.total_profit is None else [amount(row.total_profit, row.total_profit_se, 6)]
            figures = [f"{row.nash_gap:.2g}", f"{row.distance:.2g}", *total, f"{row.seconds:.3f}"]
            rows.append([row.name, end, *figures, row.basis])
        what = "coverage" if isinstance(game, ClusterGame) else "shares"
        what += " of the first population" * (what == "shares" and len(game.populations) > 1)
        profit = ["total profit"] * isinstance(game, GroupGame)
        header, notes = ["method", what, "Nash gap", "distance", *profit, "seconds", "basis"], list(self.notes)
        if isinstance(self.solution, ClusterSolution) and self.solution.sale is not None:
            notes += [f"Sale by {name}: revenue {cells[-3]}; waiting: {cells[-1]}." for name, *cells in solved.rows]
        notes += [note for note in solved.notes if "left out here" not in note]
        return Page(game.name, [game.describe()], header, rows, notes, (what,))


def compare(
    problem: EvolutionaryGame,
    *,
    solvers: Sequence[GameSolver] = (),
    seed: int = 0,
    time_limit: float | None = None,
    device: str = "cpu",
    effort: float = 1.0,
) -> GameComparison:
    """Without a `time_limit`, each of the dynamics gets 10 s."""
    require_positive("time_limit", time_limit)
    started, deadline = perf_counter(), Deadline(time_limit)
    # Loading a library is not part of a method's time.
    libraries = ["cvxpy"] * has_potential(problem) + ["sklearn.cluster"] * isinstance(problem, GroupGame)
    for library in ("scipy.integrate", *libraries):
        import_module(library)
    solution = solve(problem, seed=seed, time_limit=time_limit and time_limit / 2, device=device, effort=effort)
    exact, notes = solution.shares, []
    rows = [_row(problem, solution.reached, exact, solution.game_seconds)]
    asked = [solvers] if isinstance(solvers, str) else solvers
    listed: list[GameSolver] = [*["cvxpy"] * has_potential(problem), "replicator", "agents", *asked]
    methods: dict[str, Callable[[float], Reached]] = {str(name): partial(reach, problem, name, seed) for name in listed}
    optional = {"cvxpy", "agents", "k-means", "spectral", "planner"} - set(map(str, asked))
    if isinstance(problem, GroupGame):
        methods |= {name: partial(_clustered, problem, name, seed) for name in ("k-means", "spectral")}
        methods["planner"] = lambda _: Reached("most total profit", "planned", best_split(problem)[None], "exact")

    def allowance(shares: int) -> float:
        return _SECONDS_A_ROW if time_limit is None else max(deadline.left / shares, 1e-3)

    for position, (name, method) in enumerate(methods.items()):
        begun = perf_counter()
        try:
            reached = method(allowance(len(methods) - position + 1))
        except (InputError, SolverError) as error:
            if name not in optional:
                raise
            notes.append(f"No row for {name}: {error}.")
            continue
        rows.append(_row(problem, reached, exact, perf_counter() - begun))
        notes += [note for note in reached.notes if note not in solution.reached.notes]
    basins = None
    if problem.available.size <= _MOST_SHARES_FOR_BASINS:
        basins = basins_of(Replicator(time_limit=allowance(1)).run(problem, problem.random_states(_STARTS, seed)))
        notes.append(_basin_note(problem, basins))
    return GameComparison(solution, tuple(rows), basins, tuple(notes), perf_counter() - started)


def _clustered(game: GroupGame, method: Clustering, seed: int, seconds: float) -> Reached:
    """Its shares have a row for each draw of the users' locations."""
    splits = clustered_shares(game, method, _DRAWS, seed, Deadline(seconds))
    return Reached(f"{method} clustering", "baseline", splits, f"mean of {len(splits)} maps")


def _row(game: EvolutionaryGame, reached: Reached, exact: Floats, seconds: float) -> GameRow:
    states = reached.shares.reshape(-1, *exact.shape)
    shares, measure = states.mean(axis=0), game.coverage if isinstance(game, ClusterGame) else np.asarray
    distance, gap = float(np.abs(measure(shares) - measure(exact)).max()), float(game.nash_gap(states).mean())
    row = GameRow(reached.method, reached.status, shares, gap, distance, seconds, reached.basis)
    if not isinstance(game, GroupGame):
        return row
    profits = game.total_profit(states[:, 0])
    error = float(profits.std(ddof=1) / np.sqrt(len(profits))) if len(profits) > 1 else 0.0
    return replace(row, total_profit=float(profits.mean()), total_profit_se=error)


def _basin_note(game: EvolutionaryGame, basins: Basins) -> str:
    status, ends = basins.evolution.status, len(basins.attractors)
    parts = [
        f"{fraction:.1%} reach {shares_text(game, np.round(end, 4))}"
        for end, fraction in zip(basins.attractors[:3], basins.fractions, strict=False)
    ]
    if ends > 3:
        parts[2:] = [f"{basins.fractions[2:].sum():.1%} reach {ends - 2} other equilibria"]
    for word, phrase in (("cycling", "cycle"), ("not_converged", "had not converged")):
        parts += [f"{(status == word).mean():.1%} {phrase}"] * bool((status == word).any())
    return f"Of {len(status)} random starts, {'; '.join(parts)}."
