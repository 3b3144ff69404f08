"""The solvers that can be named."""

from mechopt.api.choice import Solvers
from mechopt.api.options import Options, configured
from mechopt.formulations.auction.rules import Rules
from mechopt.formulations.errors import InputError
from mechopt.solvers.base import Solver
from mechopt.solvers.baselines import BASELINES
from mechopt.solvers.exact.solver import Exact
from mechopt.solvers.learned.learners import BoostedAffine, Learned, MyersonNet, RochetNet, Tariffs
from mechopt.solvers.learned.regretnet import RegretNet
from mechopt.solvers.learned.settings import Training
from mechopt.solvers.offloading.learners import OffloadingAffine, OffloadingMenus
from mechopt.solvers.offloading.network import OffloadingNet

_CLASSES: dict[str, type[Solver]] = {
    "exact": Exact,
    "learned": Learned,
    "affine-maximiser": BoostedAffine,
    "myerson-net": MyersonNet,
    "rochet-net": RochetNet,
    "tariffs": Tariffs,
    "regret-net": RegretNet,
    "offloading-affine": OffloadingAffine,
    "offloading-menus": OffloadingMenus,
    "offloading-net": OffloadingNet,
    **{name: type(baseline) for name, baseline in BASELINES.items()},
}


SOLVERS = Solvers(_CLASSES, (Solver,))


def named_solver(word: str, options: Options) -> Solver:
    cls, rules = _CLASSES[word], configured(Rules, options)
    if rules.deterministic and cls in (RochetNet, RegretNet, OffloadingNet):
        raise InputError(f"{word} sells lotteries, so it cannot be deterministic")
    if rules.objective == "welfare" and issubclass(cls, Training) and not hasattr(cls, "objective"):
        raise InputError(f"{word} learns for revenue only; for welfare use exact, learned or vcg")
    return configured(cls, options)
