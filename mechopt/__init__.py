"""Mechanism design with exact and learned solvers side by side."""

from importlib import import_module
from typing import TYPE_CHECKING

# Names load on first use, so that `import mechopt` and `mechopt --help` stay quick.
_HOMES = {
    "api.auctions.bound": "Bound",
    "api.auctions.compare": "Comparison",
    "api.auctions.solve": "Solution",
    "api.auctions.verify": "Verification assert_no_violation",
    "api.export": "Exported",
    "api.reproduce": "Reproduction reproduce",
    "api.sweeps.sweep": "Sweep sweep",
    "api.verbs": "bound compare export solve verify",
    "files.checkpoints": "CheckpointFile",
    "files.mechanisms": "load_mechanism save_mechanism",
    "files.problems": "load_problem",
    "formulations.auction.bidder": "Bidder",
    "formulations.auction.model": "Model",
    "formulations.auction.problem": "Auction",
    "formulations.errors": "InputError MechoptError NotApplicableError SolverError TooLargeError",
    "formulations.mechanisms.base": "Mechanism Outcome",
    "formulations.offloading.problem": "Offloading",
    "formulations.offloading.requester": "Requester",
    "formulations.priors.building": "levels mixture",
    "formulations.priors.continuous": "uniform",
    "formulations.priors.finite": "Finite samples",
    "report.progress": "show_progress",
    "solvers.audit.witness": "Witness",
    "solvers.exact.solver": "Exact",
    "solvers.learned.learners": "BoostedAffine Learned MyersonNet RochetNet Tariffs",
    "solvers.learned.regretnet": "RegretNet",
    "solvers.offloading.learners": "OffloadingAffine OffloadingMenus",
    "solvers.offloading.network": "OffloadingNet",
    "solvers.offloading.one_round": "AssignmentModel",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}

_FAMILIES = ("federated", "games", "logs", "markets", "populations")

if TYPE_CHECKING:
    from mechopt.api.auctions.bound import Bound as Bound
    from mechopt.api.auctions.compare import Comparison as Comparison
    from mechopt.api.auctions.solve import Solution as Solution
    from mechopt.api.auctions.verify import Verification as Verification
    from mechopt.api.auctions.verify import assert_no_violation as assert_no_violation
    from mechopt.api.export import Exported as Exported
    from mechopt.api.reproduce import Reproduction as Reproduction
    from mechopt.api.reproduce import reproduce as reproduce
    from mechopt.api.sweeps.sweep import Sweep as Sweep
    from mechopt.api.sweeps.sweep import sweep as sweep
    from mechopt.api.verbs import bound as bound
    from mechopt.api.verbs import compare as compare
    from mechopt.api.verbs import export as export
    from mechopt.api.verbs import solve as solve
    from mechopt.api.verbs import verify as verify
    from mechopt.files.checkpoints import CheckpointFile as CheckpointFile
    from mechopt.files.mechanisms import load_mechanism as load_mechanism
    from mechopt.files.mechanisms import save_mechanism as save_mechanism
    from mechopt.files.problems import load_problem as load_problem
    from mechopt.formulations.auction.bidder import Bidder as Bidder
    from mechopt.formulations.auction.model import Model as Model
    from mechopt.formulations.auction.problem import Auction as Auction
    from mechopt.formulations.errors import InputError as InputError
    from mechopt.formulations.errors import MechoptError as MechoptError
    from mechopt.formulations.errors import NotApplicableError as NotApplicableError
    from mechopt.formulations.errors import SolverError as SolverError
    from mechopt.formulations.errors import TooLargeError as TooLargeError
    from mechopt.formulations.mechanisms.base import Mechanism as Mechanism
    from mechopt.formulations.mechanisms.base import Outcome as Outcome
    from mechopt.formulations.offloading.problem import Offloading as Offloading
    from mechopt.formulations.offloading.requester import Requester as Requester
    from mechopt.formulations.priors.building import levels as levels
    from mechopt.formulations.priors.building import mixture as mixture
    from mechopt.formulations.priors.continuous import uniform as uniform
    from mechopt.formulations.priors.finite import Finite as Finite
    from mechopt.formulations.priors.finite import samples as samples
    from mechopt.report.progress import show_progress as show_progress
    from mechopt.solvers.audit.witness import Witness as Witness
    from mechopt.solvers.exact.solver import Exact as Exact
    from mechopt.solvers.learned.learners import BoostedAffine as BoostedAffine
    from mechopt.solvers.learned.learners import Learned as Learned
    from mechopt.solvers.learned.learners import MyersonNet as MyersonNet
    from mechopt.solvers.learned.learners import RochetNet as RochetNet
    from mechopt.solvers.learned.learners import Tariffs as Tariffs
    from mechopt.solvers.learned.regretnet import RegretNet as RegretNet
    from mechopt.solvers.offloading.learners import OffloadingAffine as OffloadingAffine
    from mechopt.solvers.offloading.learners import OffloadingMenus as OffloadingMenus
    from mechopt.solvers.offloading.network import OffloadingNet as OffloadingNet
    from mechopt.solvers.offloading.one_round import AssignmentModel as AssignmentModel
else:
    __all__ = sorted(_HOME_OF)

    def __getattr__(name):
        if name in _FAMILIES:
            return import_module(f"mechopt.{name}")
        if name not in _HOME_OF:
            raise AttributeError(f"module 'mechopt' has no attribute {name!r}")
        return getattr(import_module(f"mechopt.{_HOME_OF[name]}"), name)

    def __dir__():
        return [*__all__, *_FAMILIES]
