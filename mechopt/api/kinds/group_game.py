"""A group game is solved and compared as every evolutionary game is, and has three baselines."""

from mechopt.api.choice import Solvers
from mechopt.api.populations.compare import compare as compare
from mechopt.api.populations.methods import CLASSES, GROUP_BASELINES, NAMES
from mechopt.api.populations.solve import solve as solve

SOLVERS = Solvers((*NAMES, *GROUP_BASELINES), CLASSES)
