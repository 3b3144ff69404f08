"""Write a problem's program as an LP or MPS file."""

from dataclasses import asdict, dataclass
from typing import Any

from mechopt.api.options import require_problem
from mechopt.files.disk import PathLike, require_writable
from mechopt.files.instances import format_of, write_instance
from mechopt.formulations.auction.model import Model
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.errors import InputError
from mechopt.report.page import Page, Result


@dataclass(frozen=True, repr=False)
class Exported(Result):
    """The file's optimum times `objective_sign` is the objective in the problem's units.

    That is 1 for LP and -1 for MPS, times the model's `unit` where values are too small or large for solvers.
    """

    path: str
    variables: int
    integer_variables: int
    constraints: int
    nonzeros: int
    objective: str
    objective_sign: float
    notes: list[str]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def page(self) -> Page:
        sizes = ("variables", "integer_variables", "constraints", "nonzeros")
        rows = [[name.replace("_", " "), f"{getattr(self, name):,}"] for name in sizes]
        summary = [f"Expected {self.objective} is the file's optimum times {self.objective_sign:g}."]
        return Page(self.path, summary, ["size", "count"], rows, self.notes)


def export(problem: Auction | Model, path: PathLike, **settings: Any) -> Exported:
    """Write `Model(problem, **settings)`, or a model that is already built, in the format of the path's suffix."""
    format_of(path)
    require_writable(path)
    if not isinstance(problem, Model):
        require_problem(problem)
        problem = Model(problem, **settings)
    elif settings:
        raise InputError("a built model takes no further settings")
    program = problem.program.one_sided()
    sign = write_instance(program, problem.unit, path)
    return Exported(
        path=str(path),
        variables=len(program.objective),
        integer_variables=int(program.integer.sum()),
        constraints=sum(map(len, program.rows)),
        nonzeros=sum(rows.matrix.nnz for rows in program.rows),
        objective=program.objective_name,
        objective_sign=int(sign) if abs(sign) == 1 else sign,
        notes=problem.problem.caveats(),
    )
