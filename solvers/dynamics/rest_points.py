"""The rest points of a small game: on each face of the state space, the shares at which those in use pay alike."""

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np

from mechopt.formulations.arrays import Bools, Floats
from mechopt.formulations.errors import InputError, TooLargeError, require_count, require_positive
from mechopt.formulations.populations.game import EvolutionaryGame
from mechopt.formulations.populations.groups import GroupGame
from mechopt.formulations.populations.matrix import MatrixGame
from mechopt.solvers.base import Deadline
from mechopt.solvers.dynamics.groups import MAX_LISTED_GROUPS, group_equilibria
from mechopt.solvers.dynamics.matrix_faces import solve_face
from mechopt.solvers.dynamics.newton import equalise
from mechopt.solvers.dynamics.stability import RestPoint, RestPoints, classify
from mechopt.solvers.progress import task

MAX_FACES = 4_095

_GUESSES = 32
_CONTINUUM = "some rest points are not isolated, and each such set is shown by a point or two"
_ORDER = ("stable", "neutral", "saddle", "unstable")


def listable(game: EvolutionaryGame, faces: int = MAX_FACES) -> bool:
    if isinstance(game, GroupGame):
        return len(game.groups) <= MAX_LISTED_GROUPS
    return game.available.sum() <= 1_000 and prod(2 ** len(names) - 1 for names in game.strategies) <= faces


def rest_points(game: EvolutionaryGame, *, seed: int = 0, time_limit: float | None = None) -> RestPoints:
    """Every rest point of a matrix game or a group game, and those that a search finds in any other.

    Equilibria come first, and the stable among them before the rest.
    """
    require_count("seed", seed, least=0)
    require_positive("time_limit", time_limit)
    if not listable(game):
        limits = f"{MAX_FACES:,} sets of strategies in use, or {MAX_LISTED_GROUPS} groups"
        raise TooLargeError(f"rest points are listed for games with at most {limits}")
    if isinstance(game, GroupGame) and game.accuracy.slope == 0:
        linear = game.accuracy.intercept - np.diag(game.users * game.cost_per_user)
        game = MatrixGame(linear, adaptation_rate=game.adaptation_rate)
    found = group_equilibria(game) if isinstance(game, GroupGame) else _by_faces(game, seed, Deadline(time_limit))
    points = sorted(found.points, key=lambda p: (not p.nash, _ORDER.index(p.stability), -np.count_nonzero(p.shares)))
    return RestPoints(tuple(points), found.complete, found.caveat)


def _by_faces(game: EvolutionaryGame, seed: int, deadline: Deadline) -> RestPoints:
    points: list[RestPoint] = []
    caveats = {} if isinstance(game, MatrixGame) else {"search": "it comes from a search"}
    # Cubing draws some guesses near the edges of each face.
    guesses = game.random_states(_GUESSES, seed) ** np.resize([1, 3], _GUESSES)[:, None, None]
    with task("Listing rest points") as advance:
        for used in _faces(game):
            if deadline.passed:
                caveats["time"] = "time ran out"
                break
            try:
                on_face, isolated = (
                    _solved(game, used) if isinstance(game, MatrixGame) else _sought(game, used, guesses)
                )
            except InputError as error:
                caveats.setdefault("payoff", f"a face was left out, as {error}")
                continue
            points += on_face
            if not isolated:
                caveats["continuum"] = _CONTINUUM
            advance()
    return RestPoints(tuple(points), not caveats, "; ".join(caveats.values()))


def _faces(game: EvolutionaryGame) -> Iterator[Bools]:
    """Each choice of strategies in use, (populations, strategies), from the fewest to the most."""
    bits = 1 << np.arange(game.available.shape[1])
    masks = product(*(range(1, 2 ** len(names)) for names in game.strategies))
    for mask in sorted(masks, key=lambda mask: sum(map(int.bit_count, mask))):
        yield np.array(mask)[:, None] & bits > 0


def _solved(game: MatrixGame, used: Bools) -> tuple[list[RestPoint], bool]:
    shares, isolated = solve_face(game, used)
    return [] if shares is None else [classify(game, shares)], isolated


def _sought(game: EvolutionaryGame, used: Bools, guesses: Floats) -> tuple[list[RestPoint], bool]:
    """Newton's method from each guess. Of the points with a zero eigenvalue, one Nash and one other are kept."""
    found, points = equalise(game, used, guesses), []
    flat: dict[bool, list[RestPoint]] = {}
    least = 1e-6 * (game.adaptation_rate * game.scale).min()
    while len(found):
        point = classify(game, found[0])
        found = found[np.abs(np.log(found[:, used] / found[0, used])).max(axis=1) > 1e-4]
        if (np.abs(point.eigenvalues) > least).all() or used.sum() == len(used):
            points.append(point)
        elif point.shares[used].min() > 1e-4:  # Otherwise it has crept up on a point of a smaller face.
            flat.setdefault(point.nash, []).append(point)
    return points + [alike[0] for alike in flat.values()], sum(map(len, flat.values())) <= 1
