"""The verbs on a stage game."""

from mechopt.api.games.compare import compare as compare
from mechopt.api.games.stage import export as export
from mechopt.api.games.stage import solve as solve
