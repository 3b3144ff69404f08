"""Write an auction's program as an LP or MPS file."""

from typing import Any

from mechopt.api.export import Exported, export_program
from mechopt.files.disk import PathLike
from mechopt.formulations.auction.model import Model
from mechopt.formulations.auction.problem import Auction


def export(problem: Auction, path: PathLike, **settings: Any) -> Exported:
    """Write `Model(problem, **settings)`."""
    model = Model(problem, **settings)
    return export_program(model.program, path, model.unit, problem.caveats())
