"""With no GPU at hand: a tensor that is made without naming the chosen device lands on "meta", and fails."""

import pytest
import torch

import mechopt as mo
from tests.support.offloading import edge

AUCTION = mo.Auction([mo.Bidder(mo.uniform()), mo.Bidder(mo.uniform(0, 2))], items=3)
EDGE = edge(mo.uniform(), 3, 2, 1.5, budget=mo.uniform(0, 2), reach=0.8, frequency_ghz=mo.uniform(0.4, 1.4))


@pytest.mark.parametrize(
    ("problem", "solver"),
    [
        (AUCTION, mo.BoostedAffine(effort=0.005)),
        (AUCTION, mo.RochetNet(effort=0.005)),
        (AUCTION, mo.Tariffs(effort=0.005)),
        (AUCTION, mo.MyersonNet(effort=0.005)),
        (AUCTION, mo.RegretNet(steps=5)),
        (EDGE, mo.OffloadingNet.tuned(steps=5, samples=512)),
    ],
)
def test_training_stays_on_the_chosen_device(problem, solver):
    usual = solver.design(problem).history
    with torch.device("meta"):
        found = solver.design(problem).history
    assert usual
    assert all((found[name] == curve).all() for name, curve in usual.items())


@pytest.mark.parametrize("problem", [AUCTION, EDGE])
def test_ceilings_stay_on_the_chosen_device(problem):
    usual = mo.bound(problem, effort=0.003)
    with torch.device("meta"):
        assert mo.bound(problem, effort=0.003).upper_bound == usual.upper_bound
    assert usual.ceiling.method == "dual field"
