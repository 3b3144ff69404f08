"""Evolutionary games, and the two-level market for hierarchical federated learning."""

from importlib import import_module
from typing import TYPE_CHECKING

from mechopt.api.populations.cluster_solution import ClusterSolution
from mechopt.api.populations.compare import GameComparison
from mechopt.api.populations.exploring import ParameterSweep, basins, parameter_sweep
from mechopt.api.populations.sale import SaleComparison, sell_clusters
from mechopt.api.populations.solution import GameSolution, GroupSolution
from mechopt.formulations.populations.clusters import ClusterGame
from mechopt.formulations.populations.custom import PopulationGame
from mechopt.formulations.populations.grouping import group_workers
from mechopt.formulations.populations.groups import AccuracyCurve, GroupGame
from mechopt.formulations.populations.matrix import MatrixGame
from mechopt.formulations.populations.owners import Owners, coverage_for_accuracy
from mechopt.formulations.populations.potential import potential_model
from mechopt.formulations.populations.sales import OneShotSale
from mechopt.solvers.dynamics.agents import Agents
from mechopt.solvers.dynamics.clusters import PotentialMaximiser
from mechopt.solvers.dynamics.replicator import Evolution, Replicator
from mechopt.solvers.dynamics.rest_points import rest_points
from mechopt.solvers.dynamics.stability import RestPoint, RestPoints, classify

_FIGURES = ("basin_map", "over_time", "phase_plane")

if TYPE_CHECKING:
    from mechopt.report.populations import basin_map, over_time, phase_plane
else:

    def __getattr__(name):
        """Figures load matplotlib, so they wait until asked for."""
        if name not in _FIGURES:
            raise AttributeError(f"module 'mechopt.populations' has no attribute {name!r}")
        return getattr(import_module("mechopt.report.populations"), name)


__all__ = [
    "AccuracyCurve", "Agents", "ClusterGame", "ClusterSolution", "Evolution", "GameComparison", "GameSolution",
    "GroupGame", "GroupSolution", "MatrixGame", "OneShotSale", "Owners", "ParameterSweep", "PopulationGame",
    "PotentialMaximiser", "Replicator", "RestPoint", "RestPoints", "SaleComparison", "basin_map", "basins",
    "classify", "coverage_for_accuracy", "group_workers", "over_time", "parameter_sweep", "phase_plane",
    "potential_model", "rest_points", "sell_clusters",
]  # fmt: skip
