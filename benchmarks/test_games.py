"""Game solvers against QuantEcon and Nashpy, on the same games and to the same answers."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mechopt as mo
from tests.support.games import distance, same_rows

MECHOPT = Path(sys.executable).with_name("mechopt")
PAYOFF_SET = """
import json, sys, tomllib
import numpy as np
from quantecon.game_theory import NormalFormGame, RepeatedGame
problem = tomllib.load(open(sys.argv[1], "rb"))
game = RepeatedGame(NormalFormGame(np.transpose(problem["payoffs"], (1, 2, 0))), problem["discount"])
hull = game.equilibrium_payoffs(options={"max_iter": 50_000})
print(json.dumps({"payoff_set": hull.points[hull.vertices].tolist()}))
"""
ENUMERATION = """
import json, sys, tomllib
import numpy as np
from quantecon.game_theory import NormalFormGame, vertex_enumeration
game = NormalFormGame(np.transpose(tomllib.load(open(sys.argv[1], "rb"))["payoffs"], (1, 2, 0)))
print(json.dumps({"equilibria": [{"strategies": [x.tolist(), y.tolist()]} for x, y in vertex_enumeration(game)]}))
"""


def cournot(size):
    quantities = np.linspace(0, 6, size)
    profit = quantities[:, None] * (5.4 - quantities[:, None] - quantities)
    return np.array([profit, profit.T])


def printed(contestant, script, path, *options):
    ours = [MECHOPT, "solve", path, "--json", *options]
    command = ours if contestant == "mechopt" else [sys.executable, "-c", script, path]
    return json.loads(subprocess.check_output(command, timeout=120))


@pytest.mark.parametrize("discount", [0.9, 0.999])
@pytest.mark.parametrize("contestant", ["mechopt", "quantecon"])
def test_payoff_set_as_a_process(timed, tmp_path, contestant, discount):
    pytest.importorskip(contestant)
    path = tmp_path / "cournot.toml"
    path.write_text(f'kind = "repeated-game"\ndiscount = {discount}\npayoffs = {cournot(15).tolist()}')
    found, _ = timed(
        f"payoff set 15x15 at {discount}, process",
        contestant,
        lambda: printed(contestant, PAYOFF_SET, path)["payoff_set"],
        rounds=3,
    )
    assert distance(found, mo.solve(mo.load_problem(path)).payoff_set.vertices) < 1e-6


@pytest.mark.parametrize(("size", "discount"), [(15, 0.9), (15, 0.999), (100, 0.9)])
@pytest.mark.parametrize("contestant", ["mechopt", "quantecon"])
def test_payoff_set_once_compiled(timed, contestant, size, discount):
    game = mo.games.RepeatedGame(cournot(size), discount=discount)

    def ours():
        return mo.solve(game).payoff_set.vertices

    def theirs():
        stage = theory.NormalFormGame(cournot(size).transpose(1, 2, 0))
        hull = theory.RepeatedGame(stage, discount).equilibrium_payoffs(options={"max_iter": 50_000})
        return hull.points[hull.vertices]

    theory = None if contestant == "mechopt" else pytest.importorskip("quantecon.game_theory")
    found, _ = timed(f"payoff set {size}x{size} at {discount}, warm", contestant, theirs if theory else ours, rounds=2)
    assert distance(found, ours()) < 1e-6


@pytest.mark.parametrize(
    ("size", "contestant"),
    [*((size, name) for size in (8, 12, 15, 17) for name in ("mechopt", "quantecon")), (8, "nashpy")],
)
def test_every_equilibrium_once_compiled(timed, size, contestant):
    peer, payoffs = pytest.importorskip(contestant), np.random.default_rng(0).random((2, size, size))
    solvers = {
        "mechopt": lambda: [each.strategies for each in mo.solve(mo.games.Game(payoffs), "extreme").equilibria],
        "nashpy": lambda: list(peer.Game(*payoffs).vertex_enumeration()),
        "quantecon": lambda: peer.game_theory.vertex_enumeration(
            peer.game_theory.NormalFormGame(payoffs.transpose(1, 2, 0))
        ),
    }
    found, figures = timed(f"every equilibrium {size}x{size}, warm", contestant, solvers[contestant], rounds=2)
    figures["equilibria"] = len(found)
    assert same_rows(list(map(np.concatenate, found)), list(map(np.concatenate, solvers["mechopt"]())), 1e-7)


@pytest.mark.parametrize("size", [8, 15])
@pytest.mark.parametrize("contestant", ["mechopt", "quantecon"])
def test_every_equilibrium_as_a_process(timed, tmp_path, contestant, size):
    pytest.importorskip(contestant)
    path = tmp_path / "random.toml"
    path.write_text(f'kind = "game"\npayoffs = {np.random.default_rng(0).random((2, size, size)).tolist()}')
    group = f"every equilibrium {size}x{size}, process"
    found, _ = timed(group, contestant, lambda: printed(contestant, ENUMERATION, path, "--solver", "extreme"), rounds=3)
    wanted = np.hstack(mo.solve(mo.load_problem(path), "extreme").equilibria.strategies)
    assert same_rows([np.concatenate(each["strategies"]) for each in found["equilibria"]], wanted, 1e-7)
