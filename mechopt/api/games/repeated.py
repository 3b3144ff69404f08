"""Solve a repeated game: the patience that its target needs, and its subgame-perfect payoffs."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from time import perf_counter
from typing import TYPE_CHECKING, Any

from mechopt.api.games.stage import noting
from mechopt.api.games.wording import MOST_ROWS, amounts, cut_short, profile
from mechopt.formulations.arrays import Ints
from mechopt.formulations.errors import NotApplicableError, TooLargeError, require_choice, require_positive
from mechopt.formulations.games.repeated import RepeatedGame
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.base import Deadline
from mechopt.solvers.games.extreme import extreme_equilibria
from mechopt.solvers.games.payoff_set import PayoffSet, payoff_set
from mechopt.solvers.games.pure import pure_equilibria, pure_minmax
from mechopt.solvers.games.trigger import Trigger, critical_discount

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SOLVERS = ("exact", "trigger", "payoff-set")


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
        summary = [f"{self.game.describe()}.", *(self._on_trigger(self.trigger) if self.trigger else ())]
        rows, notes = [], list(self.notes)
        if (found := self.payoff_set) is not None:
            count = len(found.vertices)
            shape = ("empty", "a point", "a segment", f"a polygon with {count} vertices")[min(count, 3)]
            subject = "set of subgame-perfect payoffs, with pure actions and public randomisation,"
            if found.converged:
                precision = f" (estimated error {found.error.max():.0e})" if count else ""
                summary.append(f"The {subject} is {shape}{precision}.")
            else:
                summary.append(f"Time ran out. The {subject} lies within this ceiling, which is {shape}.")
            rows = [[str(index), *map(amount, vertex)] for index, vertex in enumerate(found.vertices[:MOST_ROWS])]
            notes += cut_short(count)
        return Page(self.game.name, summary, ["vertex", *self.game.stage.players] if rows else [], rows, notes)

    def figures(self) -> dict[str, "Figure"]:
        if self.payoff_set is None:
            return {}
        from mechopt.report.games import payoff_set_figure

        return {"payoff_set": payoff_set_figure(self.game, self.payoff_set, self.pure_equilibria)}

    def _on_trigger(self, trigger: Trigger) -> list[str]:
        stage, target, binding = self.game.stage, self.game.target, trigger.binding
        assert target is not None
        subject = f"the target {stage.label(target)}, which pays {amounts(stage.at(target))}"
        if binding is None:
            return [f"No patience is needed for {subject}: it is an equilibrium of the stage game."]
        strategy = "reversion to a stage equilibrium" if self.game.punishment is None else "this punishment"
        if self.game.signals is not None:
            strategy += " after a signal that proves a deviation" if self.game.alarms is None else " after an alarm"
        if trigger.critical_discount is None:
            verdict = f"At no discount does {strategy} sustain {subject}."
        else:
            ceiling = f" up to {amount(trigger.highest_discount)}" * (trigger.highest_discount < 1)
            verdict = (
                f"{strategy.capitalize()} sustains {subject}, "
                f"from the critical discount {amount(trigger.critical_discount)}"
                f"{ceiling} (exact), so it {'holds' if trigger.holds_at(self.game.discount) else 'fails'} here."
            )
        threat = trigger.punishments[binding.player]
        assert threat is not None
        noticed = "" if self.game.signals is None else f"raises an alarm with probability {amount(binding.detection)}, "
        effect = f"{'loses' if binding.loss >= 0 else 'gains'} {amount(abs(binding.loss))} a period"
        reason = (
            f"The binding constraint: {stage.players[binding.player]} gains {amount(binding.gain)} by playing "
            f"{stage.actions[binding.player][binding.action]}, {noticed}and then "
            f"{effect} at {profile(stage, threat)}."
        )
        return [verdict, reason]


def solve(problem: RepeatedGame, solver: str | None = None, *, time_limit: float | None = None) -> RepeatedSolution:
    """By default, both the trigger strategy and the payoff set, where each applies."""
    require_choice("solver", solver := "exact" if solver is None else solver, SOLVERS)
    require_positive("time_limit", time_limit)
    began, deadline, notes = perf_counter(), Deadline(time_limit), list[str]()
    trigger, found, finished = None, None, True
    if solver == "trigger":
        trigger, finished = _trigger(problem, deadline)
    elif solver == "payoff-set":
        found = payoff_set(problem, time_limit=deadline.left)
    else:
        with noting(notes, "No payoff set"):
            found = payoff_set(problem, time_limit=deadline.left / 2)
        with noting(notes, "No critical discount"):
            trigger, finished = _trigger(problem, deadline)
    status = "optimal" if finished and (found is None or found.converged) else "time_limit"
    pure = pure_equilibria(problem.stage)
    return RepeatedSolution(problem, status, trigger, found, pure, tuple(notes), perf_counter() - began)


def _trigger(game: RepeatedGame, deadline: Deadline) -> tuple[Trigger, bool]:
    """Two players revert to a mixed equilibrium where no pure one will do. Also says whether time sufficed."""
    if game.punishment is not None or len(game.stage.shape) != 2 or game.target is None:
        return critical_discount(game), True
    trigger = None
    with suppress(NotApplicableError):
        trigger = critical_discount(game)
    if trigger is None or trigger.critical_discount is None:
        try:
            listed = extreme_equilibria(game.stage, time_limit=deadline.left)
        except TooLargeError as error:
            raise TooLargeError(f"no pure equilibrium deters, and {error}; give a mixed one as punishment") from None
        return critical_discount(game, [each.strategies for each in listed]), listed.complete
    return trigger, True
