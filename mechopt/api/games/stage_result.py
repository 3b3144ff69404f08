"""What `solve` returns for a stage game."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mechopt.api.games.wording import MOST_ROWS, amounts, counted, cut_short, lottery, mixtures
from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.games.stage import Game
from mechopt.report.page import Page, Result, amount
from mechopt.solvers.games.equilibria import Equilibria
from mechopt.solvers.games.pure import pure_minmax

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mechopt.solvers.games.linear import CorrelatedEquilibrium, Minmax


@dataclass(frozen=True, eq=False, repr=False)
class GameSolution(Result):
    """`listing` says what `equilibria` holds: every extreme equilibrium, the pure ones, or the best one.

    `status` is "optimal", "time_limit", or "pure_only" where mixed equilibria were wanted but are out of reach.
    A part that was not asked for, or not reached, is None.
    """

    game: Game
    status: str
    pure_equilibria: Ints
    equilibria: Equilibria | None = None
    listing: Literal["extreme", "pure", "best"] | None = None
    correlated: "CorrelatedEquilibrium | None" = None
    minmax: "list[Minmax] | None" = None
    weights: Floats | None = None
    notes: tuple[str, ...] = ()
    seconds: float = 0.0

    def to_dict(self) -> dict[str, Any]:
        correlated = self.correlated and {
            "payoffs": self.correlated.payoffs.tolist(),
            "profiles": np.argwhere(self.correlated.probabilities).tolist(),
            "probabilities": self.correlated.probabilities[self.correlated.probabilities > 0].tolist(),
        }
        return {
            "status": self.status,
            "seconds": self.seconds,
            "players": list(self.game.players),
            "actions": list(map(list, self.game.actions)),
            "listing": self.listing,
            "equilibria": None if self.equilibria is None else self._listed(self.equilibria),
            "pure_equilibria": self.pure_equilibria.tolist(),
            "best_correlated": correlated,
            "minmax": self.minmax and [each.value for each in self.minmax],
            "guarantees": self.minmax and [each.guarantee.tolist() for each in self.minmax],
            "pure_minmax": pure_minmax(self.game).tolist(),
            "notes": list(self.notes),
        }

    def records(self) -> list[dict[str, Any]]:
        """A row for each action that an equilibrium uses, or else for each correlated profile or each player."""
        game = self.game
        if self.equilibria is not None:
            return [
                {
                    "equilibrium": number,
                    "player": game.players[player],
                    "action": game.actions[player][action],
                    "probability": float(own[action]),
                    "payoff": float(payoffs[player]),
                }
                for number, (strategies, payoffs) in enumerate(self.equilibria)
                for player, own in enumerate(strategies)
                for action in np.flatnonzero(own)
            ]
        if self.correlated is not None:
            chances = self.correlated.probabilities
            return [{"profile": game.label(at), "probability": chances[*at]} for at in np.argwhere(chances).tolist()]
        return [
            {"player": name, "minmax": each.value} for name, each in zip(game.players, self.minmax or (), strict=False)
        ]

    def page(self) -> Page:
        game, listed = self.game, self.equilibria
        summary, notes = [f"{game.describe()}.", *self._findings()], list(self.notes)
        if listed is None:
            records = self.records()
            rows = [[str(name), amount(value)] for name, value in map(dict.values, records[:MOST_ROWS])]
            return Page(game.name, summary, list(records[0]) if records else [], rows, cut_short(len(records)) + notes)
        rows = [
            [str(index), *mixtures(game, listed[index].strategies), amounts(listed.payoffs[index])]
            for index in range(min(len(listed), MOST_ROWS))
        ]
        header = ["equilibrium", *game.players, "payoffs"]
        if len(game.shape) > 4:
            header, rows = (
                ["equilibrium", "actions", "payoffs"],
                [[n, ", ".join(rest), paid] for n, *rest, paid in rows],
            )
        if listed.components is not None and len(set(listed.components.tolist())) < len(listed):
            header = [*header, "component"]
            rows = [[*row, str(component)] for row, component in zip(rows, listed.components, strict=False)]
            notes.append("The game is degenerate: a continuum of equilibria joins those of one component.")
        return Page(game.name, summary, header if rows else [], rows, cut_short(len(listed)) + notes, header[1:])

    def figures(self) -> dict[str, "Figure"]:
        if len(self.game.shape) != 2:
            return {}
        from mechopt.report.games import stage_figure

        nash = None if self.equilibria is None else self.equilibria.payoffs
        minmax = None if self.minmax is None else np.array([each.value for each in self.minmax])
        correlated = None if self.correlated is None else self.correlated.payoffs
        return {"payoffs": stage_figure(self.game, nash, correlated, minmax)}

    def _findings(self) -> list[str]:
        lines, pure = [], len(self.pure_equilibria)
        goal = "total payoff" if self.weights is None else f"sum of payoffs times {amounts(self.weights)}"
        if self.listing == "pure":
            lines.append(f"{counted(pure, 'pure equilibrium', 'pure equilibria')} (exact).")
        elif self.listing == "extreme" and self.equilibria is not None:
            found = counted(len(self.equilibria), "extreme equilibrium", "extreme equilibria")
            complete = self.equilibria.complete
            lines.append(
                f"{found}, {pure:,} pure (exact)." if complete else f"{found} found so far. The game has {pure:,} pure."
            )
        elif self.listing == "best":
            proof = "optimal" if self.status == "optimal" else "a lower bound from search"
            lines.append(
                f"The Nash equilibrium with the highest {goal} ({proof}):" if self.equilibria else "None found."
            )
        if self.correlated is not None:
            shape = self.game.shape
            play = lottery(
                self.correlated.probabilities.ravel(), lambda at: self.game.label(np.unravel_index(at, shape))
            )
            lines.append(
                f"The correlated equilibrium with the highest {goal} pays {amounts(self.correlated.payoffs)}: {play}."
            )
        if self.minmax is not None:
            together = ", if the others can correlate" * (len(self.minmax) > 2)
            values = amounts(each.value for each in self.minmax)
            lines.append(f"Minmax values: {values}{together}; {amounts(pure_minmax(self.game))} with pure actions.")
        return lines + ["Time ran out."] * (self.status == "time_limit")

    @staticmethod
    def _listed(equilibria: Equilibria) -> list[dict[str, Any]]:
        components = [None] * len(equilibria) if equilibria.components is None else equilibria.components.tolist()
        strategies = zip(*(own.tolist() for own in equilibria.strategies), strict=True)
        return [
            {"strategies": list(each), "payoffs": payoffs, "component": component}
            for each, payoffs, component in zip(strategies, equilibria.payoffs.tolist(), components, strict=True)
        ]
