"""Equilibrium conditions as linear and mixed-integer programs. `payoffs` is (players, actions of each player...).

Each constraint is in its player's own scale, so only the objective depends on units.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import block_diag, csr_array, diags_array, eye_array, hstack

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import NotApplicableError, TooLargeError
from mechopt.formulations.games.numbers import excess
from mechopt.formulations.games.stage import own_first
from mechopt.formulations.models.blocks import Columns, Program, Rows

MAX_NONZEROS = 20_000_000


def correlated_program(payoffs: Floats, weights: Floats) -> Program:
    """Aumann's correlated equilibria: a lottery over profiles in which nobody gains by disobeying their part."""
    shape, count = payoffs.shape[1:], payoffs[0].size
    _require_room(count * sum(shape))
    labels, rows, profiles, obeying, disobeying = obedience_terms(payoffs)
    matrix = csr_array((excess(obeying, disobeying), (rows, profiles)), shape=(len(labels), count))
    matrix.eliminate_zeros()
    filled = np.flatnonzero(lengths := np.diff(matrix.indptr))
    matrix.data /= np.repeat(np.maximum.reduceat(np.abs(matrix.data), matrix.indptr[filled]), lengths[filled])
    blocks = (
        Rows.between("total", np.zeros((1, 1), dtype=int), csr_array(np.ones((1, count))), 1, 1),
        Rows.between("obedience", labels, matrix, 0, np.inf),
    )
    lottery = Columns("probability", np.argwhere(np.ones(shape)), np.zeros(count), np.full(count, np.inf))
    return Program("welfare", weights @ payoffs.reshape(len(shape), -1), (lottery,), tuple(filter(len, blocks)))


def obedience_terms(payoffs: NDArray[Any]) -> tuple[Ints, Ints, Ints, NDArray[Any], NDArray[Any]]:
    """The constraints (player, told, instead), and each term's constraint, profile, and payoff from either action."""
    positions = np.arange(payoffs[0].size).reshape(payoffs.shape[1:])
    parts, done = [], 0
    for player, table in enumerate(payoffs):
        own, profiles = own_first(table, player), own_first(positions, player)
        told, instead = np.nonzero(~np.eye(len(own), dtype=bool))
        labels = np.column_stack([np.full(len(told), player), told, instead])
        rows = np.repeat(done + np.arange(len(told)), own.shape[1])
        parts.append((labels, rows, profiles[told].ravel(), own[told].ravel(), own[instead].ravel()))
        done += len(told)
    labels, rows, profiles, obeying, disobeying = map(np.concatenate, zip(*parts, strict=True))
    return labels, rows, profiles, obeying, disobeying


def minmax_program(payoffs: Floats, players: Sequence[int]) -> Program:
    """The most that each of `players` can guarantee. By duality it is the least to which the others can hold them.

    The multipliers of a player's `guarantee` rows are the others' joint punishment.
    """
    _require_room(2 * len(players) * payoffs[0].size)
    tables, levels = _levels(payoffs, players)
    mixtures = _mixtures(players, [len(table) for table in tables])
    earned: Any = block_diag([table.T for table in tables])
    against = _labels(players, [table.shape[1] for table in tables])
    guarantee = hstack([earned, -_owners(against), csr_array((len(against), len(players)))])
    return _program(
        "total_minmax", np.ones(len(players)), mixtures, levels, [("guarantee", against, guarantee, 0, np.inf)]
    )


def nash_program(payoffs: Floats, weights: Floats) -> Program:
    """The best Nash equilibrium of two players: each action is unused or a best reply, as its `support` says."""
    if len(payoffs) != 2:
        raise NotApplicableError(
            f"the best Nash equilibrium is found for two players, and this game has {len(payoffs)}"
        )
    _require_room(2 * payoffs.size)
    (first, second), levels = _levels(payoffs, (0, 1))
    mixtures = _mixtures((0, 1), payoffs.shape[1:])
    actions, count = mixtures.labels, len(mixtures)
    earned = csr_array(np.block([[np.zeros((len(first),) * 2), first], [second, np.zeros((len(second),) * 2)]]))
    regret = hstack([-earned, _owners(actions), csr_array((count, 2))])
    worst = np.concatenate([(table.max(axis=0) - table).max(axis=1) for table in (first, second)])
    blocks = [
        ("best_reply", actions, regret, 0, np.inf),
        ("no_regret_if_used", actions, hstack([regret, diags_array(worst)]), -np.inf, worst),
        ("unused", actions, hstack([eye_array(count, count + 4), -eye_array(count)]), -np.inf, 0),
    ]
    support = Columns("support", actions, np.zeros(count), np.ones(count), integer=True)
    return _program("welfare", weights, mixtures, levels, blocks, support)


def _levels(payoffs: Floats, players: Sequence[int]) -> tuple[list[Floats], tuple[Floats, Floats]]:
    """Each player's payoffs on a scale from 0 to 1, own action first, and the ends of those scales."""
    low, high = (np.array([end(payoffs[player]) for player in players]) for end in (np.min, np.max))
    tables = [(own_first(payoffs[each], each) - low[k]) / (high[k] - low[k] or 1) for k, each in enumerate(players)]
    return tables, (low, high)


def _program(
    name: str, weights: Floats, mixtures: Columns, ends: tuple[Floats, Floats], blocks: list[Any], *more: Columns
) -> Program:
    """A program over `mixtures`, each player's `level` from 0 to 1, the `payoff` that it stands for, and `more`."""
    (low, high), players = ends, np.unique(mixtures.labels[:, :1], axis=0)
    count = len(players)
    levels = Columns("level", players, np.zeros(count), np.ones(count))
    columns = (mixtures, levels, Columns("payoff", players, low, high), *more)
    width = sum(map(len, columns))
    scale = hstack([csr_array((count, len(mixtures))), diags_array(low - high), eye_array(count)])
    rows = []
    blocks = [("total", players, _owners(mixtures.labels).T, 1, 1), ("scale", players, scale, low, low), *blocks]
    for title, labels, terms, lower, upper in blocks:
        matrix: Any = csr_array(terms, dtype=float)
        matrix.resize((len(labels), width))
        matrix.eliminate_zeros()
        rows.append(Rows.between(title, labels, matrix, lower, upper))
    objective = np.zeros(width)
    objective[len(mixtures) + count :][:count] = weights
    return Program(name, objective, columns, tuple(rows))


def _mixtures(players: Sequence[int], counts: Sequence[int]) -> Columns:
    labels = _labels(players, counts)
    return Columns("probability", labels, np.zeros(len(labels)), np.ones(len(labels)))


def _labels(players: Sequence[int], counts: Sequence[int]) -> Ints:
    return np.column_stack([np.repeat(players, counts), np.concatenate([np.arange(count) for count in counts])])


def _owners(labels: Ints) -> csr_array:
    """Which player, by column, each label belongs to."""
    owners = np.unique(labels[:, 0], return_inverse=True)[1]
    return csr_array((np.ones(len(labels)), (np.arange(len(labels)), owners)))


def _require_room(nonzeros: int) -> None:
    if nonzeros > MAX_NONZEROS:
        raise TooLargeError(f"the model would have about {nonzeros:,} coefficients; the limit is {MAX_NONZEROS:,}")
