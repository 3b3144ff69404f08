"""Whether a rest point of the replicator dynamics is a Nash equilibrium, and whether it attracts."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mechopt.formulations.arrays import Bools, Floats, Ints, chunks
from mechopt.formulations.errors import InputError, require_count
from mechopt.formulations.populations.game import ROUNDING, EvolutionaryGame

Stability = Literal["stable", "neutral", "saddle", "unstable"]

MAX_DIMENSION = 3_000
TOLERANCE = 1e-8

_STEP = 2.0**-10
_STENCIL, _WEIGHTS = np.array([-2.0, -1.0, 1.0, 2.0]), np.array([1.0, -8.0, 8.0, -1.0]) / 12


@dataclass(frozen=True)
class RestPoint:
    """`shares` and `payoffs` are (populations, strategies). `eigenvalues` are those along the simplices, ascending.

    By their real parts a point is stable (all negative), a saddle (both signs), unstable (some positive, none
    negative) or neutral (some zero, none positive: the linearisation does not decide).
    """

    shares: Floats
    payoffs: Floats
    nash_gap: float
    nash: bool
    stability: Stability
    eigenvalues: NDArray[np.complexfloating[Any, Any]]


@dataclass(frozen=True)
class RestPoints:
    """Rest points, and whether they are known to be all. If not, `caveat` says why."""

    points: tuple[RestPoint, ...]
    complete: bool
    caveat: str = ""

    @property
    def equilibria(self) -> tuple[RestPoint, ...]:
        return tuple(point for point in self.points if point.nash)


def classify(game: EvolutionaryGame, shares: Any) -> RestPoint:
    """Label a rest point by the eigenvalues of the dynamics there. Refuses a state that is not at rest.

    An unused strategy contributes its advantage, the rate at which it would invade. The rest come from the Jacobian
    on the face in use, by fourth-order differences in proportion to each share, which never leave that face.
    """
    state = game.state(shares)
    advantages, rates = game.advantages(state), np.broadcast_to(game.adaptation_rate[:, None], state.shape)
    if (np.abs(state * np.where(state > 0, advantages, 0.0)) > game.slack(1e-5, state)[:, None]).any():
        raise InputError("these shares are not a rest point: the strategies in use do not pay alike")
    population, strategy, reference = free_shares(state, state > 0)
    require_count("the number of shares in use", len(strategy), MAX_DIMENSION, least=0)
    jacobian = np.diag(advantages[population, strategy])
    for columns in chunks(len(strategy), 4 * state.size):
        owner, moved, against = population[columns], strategy[columns], reference[columns]
        index, steps = np.arange(len(owner)), _STEP * _STENCIL[:, None] * state[owner, moved]
        nearby = np.tile(state, (4, len(owner), 1, 1))
        nearby[:, index, owner, moved] += steps
        nearby[:, index, owner, against] -= steps
        jacobian[:, columns] += np.tensordot(_WEIGHTS, game.advantages(nearby)[..., population, strategy], 1).T / _STEP
    unused = game.available & (state == 0)
    eigenvalues = np.linalg.eigvals(rates[population, strategy, None] * jacobian)
    slack = game.slack(TOLERANCE, state)[:, None]
    # Differencing magnifies the rounding in the payoffs.
    blur = np.maximum(slack, game.slack(ROUNDING)[:, None] / _STEP / 8) * rates
    signs = np.concatenate(
        [
            np.sign(eigenvalues.real) * (np.abs(eigenvalues.real) > blur[population, strategy].min(initial=np.inf)),
            (np.sign(advantages) * (np.abs(advantages) > slack))[unused],
        ]
    )
    with np.errstate(all="ignore"):
        payoffs = np.where(game.available, game.payoffs(state), np.nan)
    spectrum = np.sort_complex(np.concatenate([eigenvalues, (rates * advantages)[unused]]))
    gap = max(float(advantages.max()), 0.0)
    return RestPoint(state, payoffs, gap, bool((advantages <= slack).all()), label(signs), spectrum)


def label(signs: Floats) -> Stability:
    """From the sign of each eigenvalue's real part."""
    if (signs > 0).any():
        return "saddle" if (signs < 0).any() else "unstable"
    return "stable" if (signs < 0).all() else "neutral"


def free_shares(state: Floats, used: Bools) -> tuple[Ints, Ints, Ints]:
    """Coordinates on a face: the population and strategy of each, and that population's largest, which gives way."""
    largest = np.where(used, state, -1.0).argmax(axis=1)
    population, strategy = np.nonzero(used & (np.arange(state.shape[1]) != largest[:, None]))
    return population, strategy, largest[population]
