"""What `solve` returns for an evolutionary game."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.api.populations.methods import Reached
from mechopt.api.populations.wording import eigenvalue_pairs, nested, numbers, point_dict, shares_text, shortened
from mechopt.formulations.arrays import Floats
from mechopt.formulations.populations.game import EvolutionaryGame
from mechopt.formulations.populations.groups import GroupGame
from mechopt.report.page import Page, Result
from mechopt.solvers.dynamics.stability import RestPoint, RestPoints

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class GameSolution(Result):
    """`shares` and `payoffs` are (populations, strategies). `status` is "equilibrium" only if the shares are one.

    `point` has an equilibrium's stability and eigenvalues, and `rest_points` the list, where the game is small enough.
    """

    problem: EvolutionaryGame
    reached: Reached
    point: RestPoint | None
    seconds: float

    @property
    def status(self) -> str:
        return self.reached.status

    @property
    def shares(self) -> Floats:
        return self.reached.shares

    @property
    def rest_points(self) -> RestPoints | None:
        return self.reached.listed

    @property
    def game_seconds(self) -> float:
        """The time spent on the game itself."""
        return self.seconds

    @cached_property
    def payoffs(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.where(self.problem.available, self.problem.payoffs(self.shares), np.nan)

    @property
    def mean_payoffs(self) -> Floats:
        return np.asarray((self.shares * np.where(self.shares > 0, self.payoffs, 0.0)).sum(axis=1))

    @cached_property
    def nash_gap(self) -> float:
        return float(self.problem.nash_gap(self.shares[None])[0])

    def to_dict(self) -> dict[str, Any]:
        game, reached, listed = self.problem, self.reached, self.rest_points
        answer = {"status": self.status, "method": reached.method, "seconds": self.seconds, "nash_gap": self.nash_gap}
        answer |= {"shares": nested(game, self.shares), "payoffs": nested(game, self.payoffs)}
        answer |= {"mean_payoffs": self.mean_payoffs.tolist(), "time": reached.time, "period": reached.period}
        answer["stability"] = self.point and self.point.stability
        answer["eigenvalues"] = self.point and eigenvalue_pairs(self.point)
        if listed is not None:
            answer["equilibria"] = [nested(game, point.shares) for point in listed.equilibria]
            answer |= {"rest_points": [point_dict(game, point) for point in listed.points], "complete": listed.complete}
        return answer | {"notes": self._notes()}

    def records(self) -> list[dict[str, Any]]:
        game = self.problem
        return [
            {"population": population, "strategy": strategy, "share": share, "payoff": payoff}
            for population, names, *rows in zip(
                game.populations, game.strategies, self.shares, self.payoffs, strict=True
            )
            for strategy, share, payoff in zip(names, *(row.tolist() for row in rows), strict=False)
        ]

    def figures(self) -> dict[str, "Figure"]:
        from mechopt.report import populations as figures

        return figures.gallery(self.problem, self.rest_points)

    def page(self) -> Page:
        game, listed = self.problem, self.rest_points
        if listed is None:
            header, noun = ["population", "strategy", "share", "payoff"], "strategies in use"
            used = [list(record.values())[:4] for record in self.records() if record["share"] > 0]
            rows = [[*names, f"{share:.7g}", f"{payoff:.7g}"] for *names, share, payoff in used]
        else:
            header, noun = ["rest point", "Nash", "stability", "Nash gap"], "rest points"
            rows = [
                [
                    shares_text(game, p.shares),
                    "yes" if p.nash else "no",
                    p.stability,
                    f"{p.nash_gap * (not p.nash):.4g}",
                ]
                for p in listed.points
            ]
        rows, more = shortened(rows, noun)
        notes = [*more, *self._notes()]
        return Page(game.name, self._summary(), header, rows, notes, ("strategy", "Nash", "stability"))

    def _summary(self) -> list[str]:
        verdict = f"{self.point.stability} equilibrium" if self.point else self.status.replace("_", " ")
        lines = [
            self.problem.describe(),
            f"{self.reached.method}: {verdict} after {self.game_seconds:.2f} s, with a Nash gap of {self.nash_gap:.2g}",
        ]
        if (listed := self.rest_points) is not None:
            names = f" of {', '.join(self.problem.strategies[0])}" * (len(self.shares) == 1)
            lines.append(f"Shares{names}: {shares_text(self.problem, self.shares)}")
            extent = "all" if listed.complete else "at least"
            lines.append(f"Rest points: {extent} {len(listed.points):,}. Nash among them: {len(listed.equilibria):,}.")
        return lines

    def _notes(self) -> list[str]:
        notes, listed = list(self.reached.notes), self.rest_points
        if self.point is not None and self.point.stability in ("saddle", "unstable"):
            notes.append("This equilibrium does not attract: a small disturbance can lead far from it.")
        if listed is not None and not listed.complete:
            notes.append(f"The list may be incomplete: {listed.caveat}.")
        if listed is not None and sum(point.stability == "stable" for point in listed.points) > 1:
            notes.append("Several equilibria are stable, so the outcome depends on the start.")
        return notes


@dataclass(frozen=True, repr=False)
class GroupSolution(GameSolution):
    """Also each group's `users`, `accuracy` and `cost` to a member, and the `total_profit` of all users."""

    problem: GroupGame

    @property
    def users(self) -> Floats:
        return np.asarray(self.problem.users * self.shares[0])

    @property
    def accuracy(self) -> Floats:
        return self.problem.accuracy(self.users)

    @property
    def cost(self) -> Floats:
        return self.problem.cost_per_user * self.users

    @property
    def total_profit(self) -> float:
        return float(self.problem.total_profit(self.shares[0]))

    def to_dict(self) -> dict[str, Any]:
        curve = self.problem.accuracy
        fit = {"accuracy_slope": curve.slope, "accuracy_intercept": curve.intercept, "r_squared": curve.r_squared}
        groups = {name: getattr(self, name).tolist() for name in ("users", "accuracy", "cost")}
        return super().to_dict() | groups | {"total_profit": self.total_profit} | fit

    def records(self) -> list[dict[str, Any]]:
        extra = zip(super().records(), self.users.tolist(), self.accuracy.tolist(), self.cost.tolist(), strict=True)
        return [row | {"users": users, "accuracy": accuracy, "cost": cost} for row, users, accuracy, cost in extra]

    def _summary(self) -> list[str]:
        curve = self.problem.accuracy
        fit = f"Fitted accuracy: {curve.slope:.4g} ln(users) {curve.intercept:+.4g}, with R² {curve.r_squared or 0:.4f}"
        outcome = f"Users: {numbers(self.users)}. Accuracy: {numbers(self.accuracy)}."
        fitted = [fit] * (curve.r_squared is not None)
        return [*super()._summary(), f"{outcome} Total profit: {self.total_profit:.6g}.", *fitted]

    def _notes(self) -> list[str]:
        unlisted = ["Other equilibria exist and are not listed: an empty group stays empty."]
        several = self.rest_points is None and self.problem.accuracy.slope > 0 and len(self.users) > 1
        return super()._notes() + unlisted * several + self.problem.caveats(self.shares[0])
