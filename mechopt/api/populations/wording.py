"""Shares and rest points as JSON and as short text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.populations.game import EvolutionaryGame
from mechopt.solvers.dynamics.stability import RestPoint

MOST_ROWS = 12


def nested(game: EvolutionaryGame, table: Floats) -> list[Any]:
    """A list for each population, without padding. A lone population of a game that is not a cluster game is flat."""
    rows = [row[: len(names)].tolist() for row, names in zip(table, game.strategies, strict=True)]
    return rows[0] if len(rows) == 1 and game.kind != "cluster-game" else rows


def point_dict(game: EvolutionaryGame, point: RestPoint) -> dict[str, Any]:
    labels = {"nash": point.nash, "stability": point.stability, "nash_gap": point.nash_gap}
    return {"shares": nested(game, point.shares), **labels, "eigenvalues": eigenvalue_pairs(point)}


def eigenvalue_pairs(point: RestPoint) -> list[list[float]]:
    return np.column_stack([point.eigenvalues.real, point.eigenvalues.imag]).tolist()  # type: ignore[no-any-return]


def numbers(values: Sequence[float] | Floats, most: int = 8) -> str:
    return ", ".join([f"{value + 0.0:.4g}" for value in values[:most]] + ["..."] * (len(values) > most))


def shares_text(game: EvolutionaryGame, shares: Floats) -> str:
    rows = [f"({numbers(row[: len(names)])})" for row, names in zip(shares[:4], game.strategies, strict=False)]
    return " ".join(rows + ["..."] * (len(shares) > 4))


def shortened(rows: list[list[str]], noun: str) -> tuple[list[list[str]], list[str]]:
    """The first rows, and a note about any others."""
    more = len(rows) - MOST_ROWS
    return rows[:MOST_ROWS], [f"{more:,} more {noun} are left out here; --json has all."] * (more > 0)
