"""A population game is solved and compared as every evolutionary game is."""

from mechopt.api.choice import Solvers
from mechopt.api.populations.compare import compare as compare
from mechopt.api.populations.methods import CLASSES, NAMES
from mechopt.api.populations.solve import solve as solve

SOLVERS = Solvers(NAMES, CLASSES)
