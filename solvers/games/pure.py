"""Equilibria and minmax values in pure actions, for any number of players."""

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.games.stage import Game

# Payoffs this close, relative to their size, differ only by rounding: 0.1 + 0.2 ties with 0.3.
ROUNDING = 2 * float(np.finfo(float).eps)


def temptation(game: Game, player: int) -> Floats:
    """What a player gains by a best reply, at each action profile."""
    own = game.payoffs[player]
    return excess(own.max(axis=player, keepdims=True), own)


def excess(first: Floats, second: Floats) -> Floats:
    """`first - second`, or zero where that is only rounding."""
    difference = first - second
    return np.where(np.abs(difference) > ROUNDING * np.abs(first), difference, 0.0)


def pure_equilibria(game: Game) -> Ints:
    """Every profile at which no player gains by another action, as (equilibria, players), in row-major order."""
    stable = np.ones(game.shape, dtype=bool)
    for player in range(len(game.shape)):
        stable &= temptation(game, player) == 0
    return np.argwhere(stable)


def pure_minmax(game: Game) -> Floats:
    """The least to which the others, with pure actions, can hold each player."""
    return np.array([own.max(axis=player).min() for player, own in enumerate(game.payoffs)])
