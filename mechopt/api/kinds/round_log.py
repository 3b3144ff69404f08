"""The verbs of a round log."""

from mechopt.api.federated.payroll import SOLVERS as SOLVERS
from mechopt.api.federated.payroll import compare as compare
from mechopt.api.federated.payroll import solve as solve
