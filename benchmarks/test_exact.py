"""The exact solver beside the textbook model. Both times run from lists of numbers to the optimum."""

import numpy as np
import pytest

import mechopt as mo
from benchmarks.textbook_pyomo import optimal_revenue

_RNG = np.random.default_rng(2718)
PRIORS = {
    "3x2, 4 values, all alike": [[([1, 2, 3, 4], [0.25] * 4)] * 2] * 3,
    "3x2, 4 values, no symmetry": [
        [(sorted(_RNG.uniform(0, 10, 4).tolist()), _RNG.dirichlet([3] * 4).tolist()) for _ in range(2)]
        for _ in range(3)
    ],
}


def ours(priors):
    return mo.solve(mo.Auction([mo.Bidder([mo.Finite(*pair) for pair in row]) for row in priors], items=2)).revenue


@pytest.mark.parametrize("name", PRIORS)
def test_mechopt(timed, name):
    revenue, figures = timed(name, "mechopt", lambda: ours(PRIORS[name]), rounds=7)
    figures["revenue"] = revenue
    assert revenue > 0


@pytest.mark.parametrize("algorithm", ["simplex", "ipx"])
@pytest.mark.parametrize("name", PRIORS)
def test_textbook(timed, name, algorithm):
    revenue, figures = timed(name, f"Pyomo + {algorithm}", lambda: optimal_revenue(PRIORS[name], algorithm), rounds=1)
    figures["finished"] = revenue is not None
    assert revenue is None or revenue == pytest.approx(ours(PRIORS[name]), rel=1e-5)
