"""The one way in which a market's result fails its own check."""

from collections.abc import Mapping

import numpy as np

from mechopt.formulations.errors import SolverError


def require_kept(method: str, promises: Mapping[str, bool | np.bool_]) -> None:
    """Raise `SolverError`, naming each of the `promises` that is false."""
    if broken := [promise for promise, kept in promises.items() if not kept]:
        raise SolverError(f"the result ({method}) failed our check that {', and that '.join(broken)}")
