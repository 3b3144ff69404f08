"""The affine maximiser over assignments, and with it VCG."""

from dataclasses import dataclass

import numpy as np

from mechopt.formulations.arrays import Bools, Floats
from mechopt.formulations.offloading.matching import MAX_SUBSET_REQUESTERS, best_assignment, by_slots, slots_for
from mechopt.formulations.offloading.mechanism import OffloadingMechanism
from mechopt.formulations.offloading.pricing import settled, task_features
from mechopt.formulations.offloading.problem import Offloading
from mechopt.formulations.offloading.tasks import FREQUENCY, ROUNDING, open_executors, task_costs


@dataclass(frozen=True)
class Terms:
    """What a round's tasks fix before any bid is read. `loads` may overstate the tasks."""

    reserves: Floats
    is_open: Bools
    loads: Floats


@dataclass(frozen=True, eq=False, repr=False)
class AssignmentMaximiser(OffloadingMechanism):
    """Chooses the assignment that maximises  sum_i weights_i (bid_ij - reserve_ij),  and charges pivot payments.

    Reserves are `coefficients` (requesters, features, executors) times the task's features, moved onto the `ladder`.

    Beyond `MAX_SUBSET_REQUESTERS` the best assignment would take a MIP. The base station then admits tasks of at most
    `largest_task` GHz, and as many as would fit if they were the largest of those. That range of assignments ignores
    the bids, so its maximiser is still truthful.

    A requester whose budget is below `tops`, its highest value, has its chance, payment and weight scaled by their
    ratio. That keeps within the budget, and makes a lower budget a worse thing to report.
    """

    coefficients: Floats
    ladder: Floats
    weights: Floats
    largest_task: float
    tops: Floats

    @property
    def width(self) -> int:
        small = self.bidders <= MAX_SUBSET_REQUESTERS
        return self.items * (1 << self.bidders) // 2 if small else self.bidders * self.items

    def assign(self, bids: Floats, budgets: Floats, tasks: Floats) -> tuple[Floats, Floats]:
        return self.match(bids, budgets, self.terms(tasks), self.affordable_share(budgets))

    def affordable_share(self, budgets: Floats) -> Floats:
        return np.divide(budgets, self.tops, out=np.ones(budgets.shape), where=budgets < self.tops)

    def terms(self, tasks: Floats) -> Terms:
        is_open, capacity = open_executors(tasks, self.capacity_ghz), self.capacity_ghz[-1]
        prices = (task_features(tasks, is_open) @ self.coefficients).swapaxes(0, 1)
        reserves = settled(prices, task_costs(tasks, self.cost_rates), self.ladder)
        loads = tasks[..., FREQUENCY] * is_open[..., -1]
        if self.bidders > MAX_SUBSET_REQUESTERS:
            tight = loads.sum(1, keepdims=True) > capacity * ROUNDING
            is_open[..., -1] &= ~tight | (loads <= self.largest_task)
            slots = slots_for(loads * is_open[..., -1], capacity, largest_first=True)
            loads = np.broadcast_to(max(capacity, 1e-300) / np.maximum(slots, 1)[:, None], loads.shape)
        return Terms(reserves, is_open, loads)

    def match(self, bids: Floats, budgets: Floats, terms: Terms, shares: Floats) -> tuple[Floats, Floats]:
        """The outcome among the requesters whose `shares` (rounds, requesters) are not zero."""
        weights, capacity = self.weights * shares, float(self.capacity_ghz[-1])
        gains = (bids - terms.reserves) * weights[..., None]
        gains[~terms.is_open | (gains <= 0)] = -np.inf
        if self.bidders <= MAX_SUBSET_REQUESTERS:
            assignment, added = best_assignment(gains, terms.loads, capacity)
        else:
            assignment, added = by_slots(gains, np.rint(max(capacity, 1e-300) / terms.loads[:, 0]).astype(int))
        worth = np.einsum("pij,pij->pi", assignment, bids)
        prices = np.clip(worth - added / np.where(weights > 0, weights, 1.0), 0.0, worth)
        # Only a bid above the prior's range can meet a price above the budget.
        shares = np.minimum(shares, np.divide(budgets, prices, out=np.ones(prices.shape), where=prices > budgets))
        return assignment * shares[..., None], np.minimum(prices * shares, budgets)


def has_exact_range(problem: Offloading) -> bool:
    """Whether the maximiser chooses among all the assignments that fit."""
    frequencies = {
        end for b in problem.distinct_bidders for end in (b.tasks[FREQUENCY].lowest, b.tasks[FREQUENCY].highest)
    }
    return len(problem.bidders) <= MAX_SUBSET_REQUESTERS or not problem.capacity_binds or len(frequencies) == 1


def highest_values(problem: Offloading) -> Floats:
    return np.array([max(prior.highest for prior in bidder.marginals) for bidder in problem.bidders])


def vcg(problem: Offloading) -> AssignmentMaximiser:
    """Reserves at cost, and equal weights."""
    requesters, executors = problem.shape
    return AssignmentMaximiser.of(
        problem,
        coefficients=np.zeros((requesters, 5, executors)),
        ladder=np.zeros(0),
        weights=np.ones(requesters),
        largest_task=float(problem.capacity_ghz[-1] * ROUNDING),
        tops=highest_values(problem),
    )
