"""The verbs of a federated run."""

from mechopt.api.federated.rules import compare as compare
from mechopt.api.federated.training import SOLVERS as SOLVERS
from mechopt.api.federated.training import solve as solve
