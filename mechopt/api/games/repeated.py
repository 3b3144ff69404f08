"""Solve a repeated game: the patience that its target needs, and its subgame-perfect payoffs."""

from dataclasses import asdict, dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from mechopt.api.games.stage import noting
from mechopt.api.games.wording import MOST_ROWS, amounts, cut_short, profile
from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import NotApplicableError
from mechopt.formulations.games.repeated import RepeatedGame
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.base import Deadline
from mechopt.solvers.games.payoff_set import PayoffSet, payoff_set
from mechopt.solvers.games.pure import pure_equilibria, pure_minmax
from mechopt.solvers.games.trigger import Trigger, critical_discount

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class RepeatedSolution(Result):
    """`trigger` is None without a target. `payoff_set` is None unless two players see each other's actions."""

    game: RepeatedGame
    status: str
    trigger: Trigger | None
    payoff_set: PayoffSet | None
    pure_equilibria: Ints
    notes: tuple[str, ...]
    seconds: float

    @property
    def outcomes(self) -> Floats:
        """The payoffs, (outcomes, players), of the payoff set's vertices, or else of the target if it holds."""
        if self.payoff_set is not None:
            return self.payoff_set.vertices
        if self.trigger is None or self.game.target is None or not self.trigger.holds_at(self.game.discount):
            return np.zeros((0, len(self.game.stage.shape)))
        return self.game.stage.at(self.game.target)[None]

    def to_dict(self) -> dict[str, Any]:
        trigger, found = self.trigger, self.payoff_set
        return {
            "status": self.status,
            "seconds": self.seconds,
            "discount": self.game.discount,
            "critical_discount": trigger and trigger.critical_discount,
            "highest_discount": trigger and trigger.highest_discount,
            "sustained": trigger and trigger.holds_at(self.game.discount),
            "binding": trigger and trigger.binding and asdict(trigger.binding),
            "punishments": trigger and [each and [own.tolist() for own in each] for each in trigger.punishments],
            "payoff_set": found and found.vertices.tolist(),
            "payoff_set_error": found and found.error.tolist(),
            "pure_equilibria": self.pure_equilibria.tolist(),
            "pure_minmax": pure_minmax(self.game.stage).tolist(),
            "notes": list(self.notes),
        }

    def records(self) -> list[dict[str, Any]]:
        """A row for each vertex of the payoff set, or else one row on the trigger strategy."""
        if self.payoff_set is not None and len(self.payoff_set.vertices):
            return [dict(zip(self.game.stage.players, each, strict=True)) for each in self.payoff_set.vertices.tolist()]
        summary = self.to_dict()
        return [
            {key: summary[key] for key in ("discount", "critical_discount", "sustained")} | (summary["binding"] or {})
        ]

    def page(self) -> Page:
        summary, rows, notes = [self.game.describe()], [], []
        if self.trigger is not None:
            summary.append(self._verdict(self.trigger))
            notes += self._reasons(self.trigger)
        if (found := self.payoff_set) is not None:
            count = len(found.vertices)
            shape = ("empty", "a point", "a segment", f"a polygon with {count} vertices")[min(count, 3)]
            if not found.converged:
                shape = f"time ran out, and they lie within {shape}"
            elif count:
                shape += f" (estimated error {found.error.max():.0e})"
            summary.append(f"Subgame-perfect payoffs: {shape}")
            rows = [[str(index), *map(amount, vertex)] for index, vertex in enumerate(found.vertices[:MOST_ROWS])]
            notes += ["Subgame-perfect payoffs are discounted averages, with pure actions and public randomisation."]
            notes += cut_short(count)
        summary[-1] += f", {self.seconds:.2f} s"
        header = ["vertex", *self.game.stage.players] if rows else []
        return Page(self.game.name, summary, header, rows, [*notes, *self.notes])

    def figures(self) -> dict[str, "Figure"]:
        if self.payoff_set is None:
            return {}
        from mechopt.report.games import payoff_set_figure

        return {"payoff_set": payoff_set_figure(self.game, self.payoff_set, self.pure_equilibria)}

    def _verdict(self, trigger: Trigger) -> str:
        if trigger.critical_discount is None:
            return "Critical discount: none, so the target fails"
        ceiling = f", up to {amount(trigger.highest_discount)}" if trigger.highest_discount < 1 else ""
        fate = "holds" if trigger.holds_at(self.game.discount) else "fails"
        return f"Critical discount: {amount(trigger.critical_discount)}{ceiling} (exact), so the target {fate}"

    def _reasons(self, trigger: Trigger) -> list[str]:
        game, stage, binding = self.game, self.game.stage, trigger.binding
        assert game.target is not None
        target = f"The target {stage.label(game.target)} pays {amounts(stage.at(game.target))}."
        if binding is None:
            return [f"{target} It is an equilibrium of the stage game, so it needs no patience."]
        threat = trigger.punishments[binding.player]
        assert threat is not None
        noticed = "" if game.signals is None else f"raises an alarm with probability {amount(binding.detection)}, "
        return [
            f"{target} The trigger strategy reverts for ever to {trigger.threats}.",
            f"The binding constraint: {stage.players[binding.player]} gains {amount(binding.gain)} by playing "
            f"{stage.actions[binding.player][binding.action]}, {noticed}and then "
            f"{'loses' if binding.loss >= 0 else 'gains'} {amount(abs(binding.loss))} a period "
            f"at {profile(stage, threat)}.",
        ]


def solve(problem: RepeatedGame, solver: str | None = None, *, time_limit: float | None = None) -> RepeatedSolution:
    """By default, both the trigger strategy and the payoff set, where each applies."""
    began, deadline, notes = perf_counter(), Deadline(time_limit), list[str]()
    trigger, found = None, None
    if solver == "trigger":
        trigger = critical_discount(problem, time_limit=time_limit)
    elif solver == "payoff-set":
        found = payoff_set(problem, time_limit=time_limit)
    else:
        with noting(notes, "No payoff set"):
            found = payoff_set(problem, time_limit=deadline.limit(0.5))
        with noting(notes, "No critical discount"):
            trigger = critical_discount(problem, time_limit=deadline.limit())
        if found is None and trigger is None:
            raise NotApplicableError(" ".join(notes))
    finished = (trigger is None or trigger.complete) and (found is None or found.converged)
    status, pure = "optimal" if finished else "time_limit", pure_equilibria(problem.stage)
    return RepeatedSolution(problem, status, trigger, found, pure, tuple(notes), perf_counter() - began)
