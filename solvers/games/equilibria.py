"""Nash equilibria, as the solvers return them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.games.stage import Game, Mixed


class Equilibrium(NamedTuple):
    """Each player's probabilities, and expected payoff."""

    strategies: Mixed
    payoffs: Floats


@dataclass(frozen=True, eq=False)
class Equilibria:
    """A list of `Equilibrium`, best first.

    `strategies[player]` is (equilibria, actions), and `payoffs` is (equilibria, players).
    Extreme equilibria with one number in `components` are joined by a continuum of equilibria.
    `complete` says that every extreme equilibrium of the game is here.
    """

    strategies: tuple[Floats, ...]
    payoffs: Floats
    components: Ints | None = None
    complete: bool = False

    @classmethod
    def pure(cls, game: Game, profiles: Ints, most: int) -> "Equilibria":
        """The `most` of some pure equilibria with the highest total payoff."""
        payoffs = game.payoffs[:, *profiles.T].T
        best = np.argsort(-payoffs.sum(axis=1), kind="stable")[:most]
        chosen = (profiles[best, player, None] == np.arange(count) for player, count in enumerate(game.shape))
        return cls(tuple(each.astype(float) for each in chosen), payoffs[best])

    def __len__(self) -> int:
        return len(self.payoffs)

    def __getitem__(self, index: int) -> Equilibrium:
        return Equilibrium(tuple(own[index] for own in self.strategies), self.payoffs[index])

    def __iter__(self) -> Iterator[Equilibrium]:
        return (self[index] for index in range(len(self)))
