"""Revenue, welfare and broken rules, added up over profiles at which everyone bids truthfully."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mechopt.formulations.arrays import Floats, chunks
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.profiles import ProfileIndex, listed_profiles, profile_probabilities
from mechopt.formulations.auction.sampling import Profiles, Sampler
from mechopt.formulations.mechanisms.base import Outcome
from mechopt.solvers.audit.oracle import Oracle
from mechopt.solvers.audit.witness import Fault, Witness, one_case, shortfalls
from mechopt.solvers.base import Deadline
from mechopt.solvers.progress import steps

MAX_LISTED_BIDS = 30_000_000

_REPLICATES = 32
_SAMPLED_BIDS = 1 << 23


@dataclass(frozen=True)
class Takings:
    """Expected revenue and welfare, net of costs, with standard errors that are 0 when every profile was summed."""

    revenue: float
    revenue_se: float
    welfare: float
    welfare_se: float
    profiles: int
    exact: bool


@dataclass(frozen=True)
class Violation:
    """The largest amount by which a rule was broken, and the share of bidders for whom it passed the tolerance."""

    worst: float = 0.0
    rate: float = 0.0
    witness: Witness | None = None


def net_revenue(problem: Auction, profiles: Profiles, outcome: Outcome) -> Floats:
    costs = np.broadcast_to(problem.costs_at(profiles.tasks), outcome.allocation.shape)
    return np.asarray(np.einsum("pi->p", outcome.payments) - np.einsum("pij,pij->p", outcome.allocation, costs))


def net_welfare(problem: Auction, profiles: Profiles, outcome: Outcome) -> Floats:
    return np.asarray(np.einsum("pij,pij->p", profiles.values - problem.costs_at(profiles.tasks), outcome.allocation))


def listable(problem: Auction) -> bool:
    return (problem.profile_count or np.inf) <= MAX_LISTED_BIDS // (len(problem.bidders) * problem.items)


def all_profiles(problem: Auction) -> Iterator[tuple[slice, Profiles]]:
    """Every profile of a finite problem in row-major order, those of probability zero included, a chunk at a time."""
    index = ProfileIndex.of(problem)
    types = index.profiles()
    weights = profile_probabilities(problem, index, types)
    for part in chunks(index.count, len(problem.bidders) * problem.items, 1 << 18):
        yield part, listed_profiles(problem, types[part], weights[part])


class Tally:
    """Calls a mechanism on profiles. With `tolerances`, it also keeps the worst case of each broken rule."""

    def __init__(self, oracle: Oracle, tolerances: dict[Fault, float] | None = None) -> None:
        self.oracle, self.problem = oracle, oracle.problem
        self._tolerances = tolerances or {}
        self._worst: dict[Fault, Witness] = {}
        self._broken = dict.fromkeys(self._tolerances, 0.0)
        self._sums = [np.zeros(2)]
        self._count, self._weight = 0, 0.0

    def add(self, profiles: Profiles) -> Outcome:
        outcome = self.oracle(profiles)
        self._sums[-1] += [
            profiles.weights @ net(self.problem, profiles, outcome) for net in (net_revenue, net_welfare)
        ]
        self._count += len(profiles)
        self._weight += profiles.weights.sum()
        if self._tolerances:
            self._check(profiles, outcome)
        return outcome

    def add_prior(self, rng: np.random.Generator, deadline: Deadline) -> None:
        """Sum over the whole prior if it can be listed, and otherwise over independent scrambles of Sobol points."""
        problem, joint = self.problem, self.problem.joint
        if joint is not None and not problem.private_budgets:
            budgets = np.tile([bidder.lowest_budget for bidder in problem.bidders], (len(joint), 1))
            self.add(Profiles(joint.support, budgets, joint.support[..., :0], joint.probabilities))
        elif listable(problem):
            for _, profiles in all_profiles(problem):
                self.add(profiles)
        else:
            sampler = Sampler(problem)
            count = int(np.clip(_SAMPLED_BIDS // (_REPLICATES * len(problem.bidders) * problem.items), 16, 1 << 15))
            count = 1 << (count - 1).bit_length()
            # A slow mechanism gets smaller replicates, rather than too few for a standard error.
            if np.isfinite(before := deadline.left):
                trial = sampler.plain(min(count, 256), rng)
                self.oracle(trial)
                while count > 16 and (before - deadline.left) * _REPLICATES * count / len(trial) > 4 * before:
                    count //= 2
            self._sums = []
            for replicate in steps("Estimating revenue", _REPLICATES):
                if replicate < 8 or not deadline.passed:
                    self._sums.append(np.zeros(2))
                    self.add(sampler.even(count, rng))

    def takings(self) -> Takings:
        sums, exact = np.array(self._sums), len(self._sums) == 1
        revenue, welfare = sums.mean(0).tolist()
        errors = [0.0, 0.0] if exact else (sums.std(0, ddof=1) / np.sqrt(len(sums))).tolist()
        return Takings(revenue, errors[0], welfare, errors[1], self._count, exact)

    def violations(self) -> dict[Fault, Violation]:
        found = dict.fromkeys(self._tolerances, Violation())
        for fault, witness in self._worst.items():
            serious = witness.amount > self._tolerances[fault]
            shown = witness.measured(self.oracle) if serious else witness
            found[fault] = Violation(shown.amount, self._broken[fault] / self._weight, shown if serious else None)
        return found

    def _check(self, profiles: Profiles, outcome: Outcome) -> None:
        for fault, amounts in shortfalls(self.problem, profiles, outcome, listable(self.problem)).items():
            if fault not in self._tolerances or (worst := float(amounts.max())) <= 0:
                continue
            if worst > self._tolerances[fault]:
                self._broken[fault] += float(profiles.weights @ (amounts > self._tolerances[fault]).mean(1))
            if fault not in self._worst or worst > self._worst[fault].amount:
                row, bidder = divmod(int(amounts.argmax()), amounts.shape[1])
                self._worst[fault] = Witness(fault, bidder, one_case(profiles, row), worst)
