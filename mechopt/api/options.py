"""The options that the verbs share, and the solvers that they can name."""

from dataclasses import fields
from typing import Any, TypedDict, TypeVar

from mechopt.files.checkpoints import CheckpointFile
from mechopt.files.disk import PathLike
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.rules import Incentives, Objective, Participation, Rules
from mechopt.formulations.errors import InputError, require_choice
from mechopt.solvers.base import Solver
from mechopt.solvers.baselines import BASELINES
from mechopt.solvers.exact.solver import Exact
from mechopt.solvers.learned.learners import BoostedAffine, Learned, MyersonNet, RochetNet, Tariffs, Training
from mechopt.solvers.learned.regretnet import RegretNet


class Options(TypedDict, total=False):
    ic: Incentives
    ir: Participation | None
    objective: Objective
    deterministic: bool
    seed: int
    time_limit: float | None
    device: str
    effort: float
    any_bid: bool
    checkpoint: PathLike | None


SOLVERS: dict[str, type[Solver]] = {
    "exact": Exact,
    "learned": Learned,
    "affine-maximiser": BoostedAffine,
    "myerson-net": MyersonNet,
    "rochet-net": RochetNet,
    "tariffs": Tariffs,
    "regret-net": RegretNet,
    **{name: type(baseline) for name, baseline in BASELINES.items()},
}

T = TypeVar("T")


def configured(cls: type[T], options: Options, **overrides: Any) -> T:
    """An instance of a settings class, with those of the options that it has a use for."""
    for name in options:
        require_choice("option", name, Options.__annotations__)
    known = {field.name for field in fields(cls)}  # type: ignore[arg-type]
    settings = {name: value for name, value in {**options, **overrides}.items() if name in known}
    if (path := options.get("checkpoint")) is not None and "checkpoint" in known:
        settings["checkpoint"] = CheckpointFile(path)
    return cls(**settings)


def solver_name(word: str) -> str:
    """The listed name, whatever the case and hyphens of `word`."""
    name = {name.replace("-", ""): name for name in SOLVERS}.get(word.lower().replace("-", "").replace("_", ""), word)
    require_choice("solver", name, SOLVERS)
    return name


def named_solver(word: str, options: Options) -> Solver:
    cls, rules = SOLVERS[solver_name(word)], configured(Rules, options)
    if rules.deterministic and cls in (RochetNet, RegretNet):
        raise InputError(f"{word} sells lotteries, so it cannot be deterministic")
    if rules.objective == "welfare" and issubclass(cls, Training) and cls is not Learned:
        raise InputError(f"{word} learns for revenue only; for welfare use exact, learned or vcg")
    return configured(cls, options)


def require_problem(problem: object) -> None:
    if not isinstance(problem, Auction):
        raise InputError(f"expected a problem, such as load_problem returns, not {type(problem).__name__}")
