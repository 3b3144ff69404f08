"""The verbs on a repeated game."""

from typing import Any

from mechopt.api.choice import Solvers
from mechopt.api.games.compare import compare as compare
from mechopt.api.games.repeated import solve as solve
from mechopt.api.games.stage import export as export
from mechopt.api.games.verify import verify as verify

SOLVERS = Solvers(("exact", "trigger", "payoff-set"))


def load_candidate(reference: str) -> Any:
    """An automaton from a TOML file, or from `file.py:name`, which runs the user's file."""
    from mechopt.files.automata import load_automaton
    from mechopt.files.mechanisms import find_mechanism

    return find_mechanism(reference) if reference.endswith(".py") or ".py:" in reference else load_automaton(reference)
