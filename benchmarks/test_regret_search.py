"""Our search for lies beside the customary one, on the same trained RegretNet and the same profiles.

The customary search runs Adam from 1,000 random reports for 2,000 steps. Here it may keep the best report that it
ever sees, and it gets the same single-precision module as ours. Both run on one thread.
"""

from functools import cache

import numpy as np
import pytest
import torch

import mechopt as mo
from benchmarks.table import Entry
from mechopt.formulations.auction.sampling import Sampler
from mechopt.formulations.mechanisms.neural import network_outcome

PROFILES, STARTS, STEPS = 4, 1_000, 2_000
ENTRY = Entry("Audit", f"2x3 RegretNet, {PROFILES} profiles, one thread")


class Network(torch.nn.Module):
    def __init__(self, trained):
        super().__init__()
        arrays = (*trained.layers, trained.centres, trained.spreads)
        self.arrays = torch.nn.ParameterList(torch.tensor(array, dtype=torch.float32) for array in arrays)
        self.requires_grad_(False)

    def forward(self, bids):
        *layers, centres, spreads = self.arrays
        return network_outcome(torch, layers, centres, spreads, bids, unit_demand=False)


@cache
def setting():
    problem = mo.Auction(mo.Bidder(mo.uniform(), count=2), items=3)
    network = Network(mo.RegretNet(effort=0.15).design(problem).mechanism)
    return problem, network, Sampler(problem).plain(PROFILES, np.random.default_rng(1))


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def ours(problem, network, profiles):
    return np.array(mo.verify(problem, network, profiles=profiles.values, ceiling=False).regret)


def customary(problem, network, profiles):
    values, gains = torch.tensor(profiles.values, dtype=torch.float32), []
    for bidder in range(2):

        def utility(reports, bidder=bidder):
            bids = values.repeat(len(reports), 1, 1, 1)
            bids[:, :, bidder] = reports
            allocation, payments = network(bids.flatten(0, 1))
            won = allocation[:, bidder].view(reports.shape)
            return (won * values[:, bidder]).sum(2) - payments[:, bidder].view(len(reports), -1)

        reports = torch.rand(STARTS, PROFILES, problem.items, generator=torch.Generator().manual_seed(0))
        optimiser = torch.optim.Adam([reports.requires_grad_()], lr=0.1, maximize=True)
        best = honest = utility(values[None, :, bidder])[0]
        for _ in range(STEPS):
            optimiser.zero_grad()
            (worth := utility(reports)).sum().backward()
            optimiser.step()
            reports.data.clamp_(0, 1)
            best = torch.maximum(best, worth.detach().amax(0))
        gains.append(best - honest)
    return torch.stack(gains, 1).numpy()


def test_mechopt(timed):
    inputs = setting()
    assert timed(ENTRY, "mechopt", lambda: ours(*inputs), 5).mean() > 0


def test_customary(timed):
    inputs = setting()
    assert (
        ours(*inputs).mean() >= 0.999 * timed(ENTRY, "1,000 ascents of 2,000 steps", lambda: customary(*inputs)).mean()
    )
