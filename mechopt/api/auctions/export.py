"""Write an auction's program as an LP or MPS file."""

from mechopt.api.export import Exported, export_program
from mechopt.files.disk import PathLike
from mechopt.formulations.auction.model import Model, ModelKind
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.rules import Incentives, Objective, Participation


def export(
    problem: Auction,
    path: PathLike,
    *,
    kind: ModelKind = "optimal",
    ic: Incentives = "dsic",
    ir: Participation | None = None,
    objective: Objective = "revenue",
    deterministic: bool = False,
    folded: bool = False,
) -> Exported:
    model = Model(problem, kind, ic=ic, ir=ir, objective=objective, deterministic=deterministic, folded=folded)
    return export_program(model.program, path, model.unit, problem.caveats())
