"""A cluster game is solved and compared as every evolutionary game is."""

from mechopt.api.populations.compare import compare as compare
from mechopt.api.populations.solve import solve as solve
