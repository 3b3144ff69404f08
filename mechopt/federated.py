"""Federated learning with incentives: efficiency wages, scoring and pay, and real training."""

from mechopt.api.federated.payroll import Payroll, PayrollComparison
from mechopt.api.federated.rules import RuleComparison
from mechopt.api.federated.training import Training
from mechopt.api.federated.users import UserAccuracy, accuracy_by_users
from mechopt.api.federated.wage_checks import WageAudit, WageComparison, wage_model
from mechopt.api.federated.wages import WageSolution
from mechopt.files.images import load_digits, load_images
from mechopt.formulations.federated.costs import Costs
from mechopt.formulations.federated.dataset import Dataset
from mechopt.formulations.federated.federation import Federation
from mechopt.formulations.federated.ledger import Decision, Ledger
from mechopt.formulations.federated.round_log import RoundLog
from mechopt.formulations.federated.scoring import Scoring
from mechopt.formulations.federated.splits import Dirichlet, Shards
from mechopt.formulations.federated.wage import WageGame
from mechopt.formulations.federated.wage_games import population_game, repeated_game, stage_game, trigger_strategy
from mechopt.solvers.federated.fedavg import FedAvg, History

__all__ = [
    "Costs",
    "Dataset",
    "Decision",
    "Dirichlet",
    "FedAvg",
    "Federation",
    "History",
    "Ledger",
    "Payroll",
    "PayrollComparison",
    "RoundLog",
    "RuleComparison",
    "Scoring",
    "Shards",
    "Training",
    "UserAccuracy",
    "WageAudit",
    "WageComparison",
    "WageGame",
    "WageSolution",
    "accuracy_by_users",
    "load_digits",
    "load_images",
    "population_game",
    "repeated_game",
    "stage_game",
    "trigger_strategy",
    "wage_model",
]
