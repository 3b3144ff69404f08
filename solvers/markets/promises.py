"""The one way in which a market's result fails its own check."""

from collections.abc import Mapping

import numpy as np

from mechopt.formulations.errors import SolverError


def broken(promises: Mapping[str, bool | np.bool_]) -> list[str]:
    return [promise for promise, kept in promises.items() if not kept]


def require_none_broken(method: str, promises: list[str]) -> None:
    if promises:
        raise SolverError(f"the result ({method}) failed our check that {', and that '.join(promises)}")
