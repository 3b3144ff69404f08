"""The learned solvers that are truthful by construction."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import import_module
from typing import ClassVar

import numpy as np

from mechopt.formulations.auction.classical_rows import require_free_spending, require_separate_items
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.rules import Objective
from mechopt.formulations.auction.sampling import Sampler
from mechopt.formulations.errors import NotApplicableError, require_count, require_positive
from mechopt.solvers.audit.audit import Auditor
from mechopt.solvers.audit.tally import listable, net_revenue, net_welfare
from mechopt.solvers.base import Deadline, Design
from mechopt.solvers.baselines import BASELINES
from mechopt.solvers.learned.affine_layout import lots_of
from mechopt.solvers.learned.holdout import split
from mechopt.solvers.learned.repricing import reprice, repriceable

HELD_OUT_SHARE = 0.25
_LEAST_OBSERVATIONS = 8


@dataclass(frozen=True, kw_only=True)
class Training:
    """Settings that all learners share. The same seed gives the same mechanism, unless `time_limit` cuts in.

    `effort` multiplies the number of training steps.
    """

    seed: int = 0
    device: str = "cpu"
    time_limit: float | None = None
    effort: float = 1.0

    def __post_init__(self) -> None:
        require_count("seed", self.seed, least=0)
        require_positive("time_limit", self.time_limit)
        require_positive("effort", self.effort)

    def design(self, problem: Auction) -> Design:
        self.require(problem)
        if not problem.sampled:
            return self.fit(problem)
        if problem.smallest_sample < _LEAST_OBSERVATIONS:
            raise NotApplicableError(f"learning with samples held out needs at least {_LEAST_OBSERVATIONS} of them")
        training, held_out = split(problem, HELD_OUT_SHARE, np.random.default_rng(self.seed))
        return replace(self.fit(training), held_out=held_out)

    def require(self, problem: Auction) -> None:
        """Raise `NotApplicableError`, with the reason, for a problem that this learner does not cover."""

    def fit(self, problem: Auction) -> Design:
        """Train on the whole of the problem's prior."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class TruthfulFamily(Training):
    """On a small finite problem the result charges the highest truthful payments, and takes the declared types only.

    `any_bid` keeps the family's own payments instead, which are truthful for every bid.
    """

    any_bid: bool = False

    method: ClassVar[str]
    module: ClassVar[str]

    def fit(self, problem: Auction) -> Design:
        from mechopt.solvers.training import Workbench

        with Workbench(self.seed, self.device, Deadline(self.time_limit), self.effort) as bench:
            mechanism = import_module(f"mechopt.solvers.learned.{self.module}").train(problem, bench)
        history = {"smoothed revenue": np.array(bench.curve)} if bench.curve else {}
        return self.priced(problem, Design(mechanism, "trained", self.method, history=history))

    def priced(self, problem: Auction, design: Design) -> Design:
        if self.any_bid or not repriceable(problem):
            return design
        return replace(design, mechanism=reprice(problem, design.mechanism), revenue=None)


class MyersonNet(TruthfulFamily):
    """Learned monotone transforms of the bids, then second price, for each item on its own."""

    method, module = "MyersonNet", "myerson_net"

    def require(self, problem: Auction) -> None:
        require_separate_items(problem)


class BoostedAffine(TruthfulFamily):
    """An affine maximiser whose boost depends on how many items each bidder gets."""

    method, module = "count-boosted affine maximiser", "affine"

    def require(self, problem: Auction) -> None:
        require_free_spending(problem)
        lots_of(problem)


class RochetNet(TruthfulFamily):
    """A menu of lotteries and prices. Several bidders choose in turn, each from what is left."""

    method, module = "menus of lotteries", "menus"

    def require(self, problem: Auction) -> None:
        require_count("for menus of lotteries, the number of bidders", len(problem.bidders), 200)


class Tariffs(TruthfulFamily):
    """Menus of two-part tariffs, for any number of additive bidders and items."""

    method, module = "two-part tariffs", "tariffs"

    def require(self, problem: Auction) -> None:
        require_separate_items(problem)


class _TunedReserves(TruthfulFamily):
    method, module = "VCG with tuned reserves", "reserves"


@dataclass(frozen=True, kw_only=True)
class Learned(TruthfulFamily):
    """Trains the families that suit the problem, and keeps the best of them and the baselines on fresh samples."""

    objective: Objective = "revenue"
    deterministic: bool = False

    def fit(self, problem: Auction) -> Design:
        rng, deadline = np.random.default_rng([self.seed, 2]), Deadline(self.time_limit)
        training, judging = split(problem, HELD_OUT_SHARE, rng) if problem.sampled else (problem, problem)
        candidates = []
        for baseline in BASELINES.values():
            with suppress(NotApplicableError):
                candidates.append(self.priced(training, baseline.design(training)))
        families = self._families(problem)
        for position, family in enumerate(families):
            seconds = self.time_limit and max(deadline.left / (len(families) - position), 1e-3)
            settings = family(
                seed=self.seed, device=self.device, time_limit=seconds, effort=self.effort, any_bid=self.any_bid
            )
            candidates.append(settings.fit(training))
        best = candidates[int(np.argmax(self._scores(judging, candidates, rng)))]
        return replace(best, status="trained", revenue=None if problem.sampled else best.revenue)

    def _families(self, problem: Auction) -> list[type[TruthfulFamily]]:
        bidders, items = problem.shape
        families: list[type[TruthfulFamily]] = []
        if not self.deterministic and (problem.budgets_bind or (bidders == 1 and items > 1)) and bidders <= 200:
            families.append(RochetNet)
        if problem.budgets_bind:
            return families
        if self.objective == "welfare":
            return []  # VCG is optimal.
        sales = 0
        with suppress(NotApplicableError):
            sales = len(lots_of(problem))
        if items == 1:
            # On a known prior of independent bidders, Myerson's auction cannot be beaten.
            return [MyersonNet] if problem.sampled or problem.joint is not None else []
        if sales:
            families.append(BoostedAffine)
        if problem.unit_demand:
            families.append(_TunedReserves)
        elif sales != 1:
            families.append(Tariffs)
        return families

    def _scores(self, problem: Auction, candidates: list[Design], rng: np.random.Generator) -> list[float]:
        """The objective of each candidate: exact where the profiles can be listed, and otherwise on one sample."""
        if listable(problem):
            return [getattr(Auditor().takings(problem, c.mechanism), self.objective) for c in candidates]
        sample = Sampler(problem).even(1 << int(np.clip(np.log2(4e6 / np.prod(problem.shape)), 6, 17)), rng)
        outcomes = (candidate.mechanism(sample.values, sample.budgets) for candidate in candidates)
        if self.objective == "revenue":
            return [float(sample.weights @ net_revenue(problem, outcome)) for outcome in outcomes]
        return [float(sample.weights @ net_welfare(problem, sample.values, outcome)) for outcome in outcomes]
