"""BLAS threads gain nothing on small matrices, and spin when the machine is busy."""

import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def one_blas_thread() -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = _pools("scipy.linalg" in sys.modules).limit(limits=1)
    return limit


@cache
def _pools(with_scipy: bool) -> Any:
    """Listing them takes longer than a small problem. SciPy brings a BLAS of its own, so the list is then renewed."""
    return ThreadpoolController()
