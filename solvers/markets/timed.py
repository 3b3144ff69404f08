"""The one setting that the solvers of markets share."""

from dataclasses import dataclass

from mechopt.formulations.errors import require_positive


@dataclass(frozen=True, kw_only=True)
class Timed:
    time_limit: float | None = None

    def __post_init__(self) -> None:
        require_positive("time_limit", self.time_limit)
