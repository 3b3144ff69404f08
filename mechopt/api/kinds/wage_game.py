"""The verbs of a wage game."""

from mechopt.api.federated.wage_checks import export as export
from mechopt.api.federated.wage_checks import load_candidate as load_candidate
from mechopt.api.federated.wage_checks import verify as verify
from mechopt.api.federated.wages import SOLVERS as SOLVERS
from mechopt.api.federated.wages import compare as compare
from mechopt.api.federated.wages import solve as solve
