"""Evolutionary games, and the two-level market for hierarchical federated learning."""

from mechopt.api.populations.basins import basins
from mechopt.api.populations.parameter_sweep import parameter_sweep
from mechopt.api.populations.sale import sell_clusters
from mechopt.formulations.populations.clusters import ClusterGame
from mechopt.formulations.populations.custom import PopulationGame
from mechopt.formulations.populations.grouping import group_workers
from mechopt.formulations.populations.groups import AccuracyCurve, GroupGame
from mechopt.formulations.populations.matrix import MatrixGame
from mechopt.formulations.populations.one_shot import OneShotSale
from mechopt.formulations.populations.owners import Owners, coverage_for_accuracy
from mechopt.formulations.populations.potential import potential_model
from mechopt.solvers.dynamics.agents import Agents
from mechopt.solvers.dynamics.replicator import Replicator
from mechopt.solvers.dynamics.rest_points import rest_points
from mechopt.solvers.dynamics.stability import classify

__all__ = [
    "AccuracyCurve", "Agents", "ClusterGame", "GroupGame", "MatrixGame", "OneShotSale", "Owners", "PopulationGame",
    "Replicator", "basins", "classify", "coverage_for_accuracy", "group_workers", "parameter_sweep", "potential_model",
    "rest_points", "sell_clusters",
]  # fmt: skip
