"""How many threads the libraries under us may start."""

import os
import sys
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


def usable_cores() -> int:
    """The cores that this process may run on, which under a batch system are fewer than the machine's."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def solver_threads() -> int:
    """The usable cores, or OMP_NUM_THREADS if that is fewer. HiGHS itself reads neither."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(int(asked), usable_cores()) if asked.isdecimal() and int(asked) else usable_cores()


def one_blas_thread() -> AbstractContextManager[object]:
    """BLAS threads gain nothing on small matrices, and spin when the machine is busy."""
    limit: AbstractContextManager[object] = _pools("scipy.linalg" in sys.modules).limit(limits=1)
    return limit


@cache
def _pools(with_scipy: bool) -> Any:
    """Listing them takes longer than a small problem. SciPy brings a BLAS of its own, so the list is then renewed."""
    return ThreadpoolController()
