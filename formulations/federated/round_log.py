"""Losses and sizes recorded by someone's own training loop."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import ClassVar

import numpy as np

from mechopt.formulations.arrays import Floats, amounts, frozen
from mechopt.formulations.errors import InputError, TooLargeError
from mechopt.formulations.federated.checks import require_type
from mechopt.formulations.federated.scoring import Scoring
from mechopt.formulations.federated.wage import WageGame
from mechopt.formulations.problem import Problem

MAX_ENTRIES = 10_000_000
MAX_ROUNDS = 100_000


def require_loggable(rounds: int, nodes: int) -> None:
    if rounds > MAX_ROUNDS or rounds * nodes > MAX_ENTRIES:
        limits = f"{MAX_ROUNDS:,} rounds and {MAX_ENTRIES:,} pairs of round and node"
        raise TooLargeError(f"there are {rounds:,} rounds and {nodes:,} nodes; the limits are {limits}")


@dataclass(frozen=True, eq=False)
class RoundLog(Problem):
    """`losses` is (rounds, nodes), and `sizes` is that or (nodes,). A size of 0 or a loss of NaN is no report.

    `nodes` and `rounds` are labels, and count from 1 by default. With `terms`, hired nodes are paid.
    """

    kind: ClassVar[str] = "round-log"

    losses: Floats
    sizes: Floats
    _: KW_ONLY
    nodes: Sequence[str] = ()
    rounds: Sequence[float] = ()
    scoring: Scoring = field(default_factory=Scoring)
    terms: WageGame | None = None
    name: str = "round log"

    def __post_init__(self) -> None:
        try:
            losses = np.asarray(self.losses, dtype=float)
        except (TypeError, ValueError, OverflowError):
            raise InputError("losses must be numbers, in rows of equal length") from None
        if losses.ndim != 2 or not losses.size:
            raise InputError("losses must have a row for each round and a column for each node")
        require_loggable(*losses.shape)
        sizes = amounts("sizes", self.sizes)
        if sizes.shape not in (losses.shape, losses.shape[1:]):
            raise InputError(f"sizes must have the shape {losses.shape} or {losses.shape[1:]}, not {sizes.shape}")
        object.__setattr__(self, "losses", frozen(losses))
        object.__setattr__(self, "sizes", np.broadcast_to(frozen(sizes), losses.shape))
        for name, count in zip(("rounds", "nodes"), losses.shape, strict=True):
            labels = list(getattr(self, name)) or list(range(1, count + 1))
            labels = list(map(str, labels)) if name == "nodes" else labels
            if not len(labels) == len(set(labels)) == count:
                raise InputError(f"{name} must be {count} different labels")
            object.__setattr__(self, name, tuple(labels))
        require_type("scoring", self.scoring, Scoring)
        if self.terms is not None:
            require_type("terms", self.terms, WageGame)

    def describe(self) -> str:
        rounds, nodes = self.losses.shape
        return f"{nodes:,} node{'s' * (nodes > 1)} over {rounds:,} round{'s' * (rounds > 1)}"
