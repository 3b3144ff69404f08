"""Many starts of the replicator dynamics, stacked into one system for SciPy's integrators."""

import warnings
from typing import Any

import numpy as np

from mechopt.formulations.arrays import Bools, Floats
from mechopt.formulations.errors import SolverError
from mechopt.formulations.populations.game import EvolutionaryGame

# A share that is present never rounds to zero, where its payoff may not exist.
LEAST_LOG = -300.0

_WIDEST_BAND = 400


class Flow:
    """Log-shares (starts, populations, strategies), a step at a time, up to the time `end`.

    LSODA suits the stack: it bounds the error of every component and not their mean, it turns implicit when the
    game is stiff, and the Jacobian is banded because starts do not interact. A game too wide for that gets DOP853.
    """

    def __init__(self, game: EvolutionaryGame, starts: Floats, end: float, accuracy: float) -> None:
        self.game = game
        self.present = _by_start(starts) > 0
        # The integrator's own clock, so that the units of payoffs and of time do not reach it.
        self._speed = float((game.adaptation_rate * game.scale).max())
        self._rates = game.adaptation_rate[:, None] / self._speed
        self._finest = max(1e-13, float((game.slack(0) / game.scale).max()) / 16)
        self._accuracy = max(accuracy, self._finest)
        self._end = end * self._speed
        self._begin(0.0, np.log(np.where(self.present, starts, 1.0)))

    @property
    def time(self) -> float:
        return float(self._solver.t / self._speed)

    @property
    def finished(self) -> bool:
        return bool(self._solver.status == "finished")

    def step(self) -> None:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            message = self._solver.step()
        if self._solver.status == "failed":
            raise SolverError(f"the dynamics failed at t = {self.time:g}; are the payoffs continuous? ({message})")

    def sharpen(self) -> None:
        """Errors add up over a long run, until they hide a slow approach to an equilibrium."""
        self._accuracy = max(self._accuracy / 100, self._finest)
        self._begin(self._solver.t, self.logs())

    def keep(self, rows: Bools) -> None:
        logs, self.present = self.logs()[rows], _by_start(self.present[rows])
        self._begin(self._solver.t, logs)

    def logs(self) -> Floats:
        return np.asarray(_by_start(self._solver.y.reshape(self.present.shape)))

    def logs_at(self, times: Floats) -> Floats:
        """(times, starts, populations, strategies), for times within the last step."""
        logs = self._solver.dense_output()(times * self._speed)
        return np.asarray(logs.reshape(*self.present.shape, -1).transpose(3, 0, 1, 2))

    def shares(self, logs: Floats, rows: Any = slice(None)) -> Floats:
        if not self._interior:
            logs = np.where(self.present[rows], logs, -np.inf)
        weights = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), LEAST_LOG))
        if not self._interior:
            weights *= self.present[rows]
        return np.asarray(weights / weights.sum(axis=-1, keepdims=True))

    def growth(self, advantages: Floats) -> Floats:
        """The rate of change of each log-share, on the integrator's clock."""
        return self._rates * (advantages if self._interior else np.where(self.present, advantages, 0.0))

    def _field(self, _: float, stacked: Floats) -> Floats:
        shares = self.shares(_by_start(stacked.reshape(self.present.shape)))
        return self.growth(self.game.advantages(shares)).ravel()

    def _begin(self, clock: float, logs: Floats) -> None:
        from scipy.integrate import DOP853, LSODA

        self._interior = bool(self.present.all())
        field: Any = self._field
        problem = field, clock, logs.ravel().astype(np.float64), self._end
        band, accuracy = self.game.available.size - 1, self._accuracy
        self._solver: Any
        if band < _WIDEST_BAND:
            self._solver = LSODA(*problem, rtol=accuracy, atol=accuracy, lband=band, uband=band)
        else:
            accuracy = max(accuracy / logs.size**0.5, 1e-13)  # It bounds only the root mean square.
            self._solver = DOP853(*problem, rtol=accuracy, atol=accuracy)


def _by_start(array: Any) -> Any:
    """A copy with the longest axis innermost in memory: NumPy sums many short rows far faster that way."""
    return np.array(array, order="F" if len(array) > array.shape[-1] else "C")
