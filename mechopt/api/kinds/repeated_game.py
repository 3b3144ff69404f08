"""The verbs on a repeated game."""

from typing import TYPE_CHECKING, Any

from mechopt.api.games import stage
from mechopt.api.games.compare import compare as compare
from mechopt.api.games.repeated import solve as solve
from mechopt.api.games.verify import verify as verify
from mechopt.files.disk import PathLike
from mechopt.formulations.games.repeated import RepeatedGame

if TYPE_CHECKING:
    from mechopt.api.export import Exported


def export(problem: RepeatedGame, path: PathLike, *, kind: str | None = None) -> "Exported":
    return stage.export(problem.stage, path, kind=kind)


def load_candidate(reference: str) -> Any:
    """An automaton from a TOML file, or from `file.py:name`, which runs the user's file."""
    from mechopt.files.automata import load_automaton
    from mechopt.files.mechanisms import find_mechanism

    return find_mechanism(reference) if reference.endswith(".py") or ".py:" in reference else load_automaton(reference)
