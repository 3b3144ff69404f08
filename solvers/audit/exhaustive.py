"""Every profile and every lie of a finite problem, from one table of the mechanism's outcomes."""

from math import prod

import numpy as np

from mechopt.formulations.arrays import Floats, Ints, chunks
from mechopt.formulations.auction.bidder import Types
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.profiles import ProfileIndex, listed_profiles
from mechopt.formulations.auction.sampling import Profiles
from mechopt.solvers.audit.budgets import affordable
from mechopt.solvers.audit.regret import Regret
from mechopt.solvers.audit.tally import Tally, Violation, all_profiles, listable, net_revenue
from mechopt.solvers.audit.witness import Fault, Witness

MAX_LIES = 2_000_000_000


def exhaustible(problem: Auction) -> bool:
    lies = sum(bidder.type_count or 0 for bidder in problem.bidders)
    return listable(problem) and (problem.profile_count or 0) * lies <= MAX_LIES


class OutcomeTable:
    """For each bidder, its allocation and minus its payment at every profile: (bidders, items + 1, profiles)."""

    def __init__(self, tally: Tally) -> None:
        self.oracle, self.problem = tally.oracle, tally.problem
        self.index = ProfileIndex.of(self.problem)
        bidders, items = self.problem.shape
        self.entries = np.empty((bidders, items + 1, self.index.count))
        self.weights, self.revenue = np.empty(self.index.count), np.empty(self.index.count)
        for part, profiles in all_profiles(self.problem):
            outcome = tally.add(profiles)
            self.entries[:, :-1, part] = outcome.allocation.transpose(1, 2, 0)
            self.entries[:, -1, part] = -outcome.payments.T
            self.weights[part], self.revenue[part] = profiles.weights, net_revenue(self.problem, profiles, outcome)

    def regret(self, tolerance: float, *, bayesian: bool) -> Regret:
        gains = np.empty((len(self.problem.bidders), self.index.count))
        lied_to = np.arange(self.index.count)
        worst: Witness | None = None
        for bidder, prior in enumerate(self.problem.bidders):
            types, menus = prior.types, self._by_type(bidder, self.entries[bidder])
            if bayesian:
                gain, lie = self._bayesian_lies(bidder, menus, tolerance)
            else:
                gain, lie = self._best_lies(types, np.arange(len(types)), menus, -menus[-1], tolerance)
            gains[bidder] = self._by_profile(bidder, gain)
            if gain.max() > tolerance:
                lied_to += self._by_profile(bidder, lie - np.arange(len(types))[:, None]) * self._stride(bidder)
            if worst is None or gain.max() > worst.amount:
                truth, context = divmod(int(gain.argmax()), gain.shape[1])
                cases = self._cases(bidder, truth, None if bayesian else context)
                worst = Witness("regret", bidder, cases, float(gain.max()), types.reports[lie[truth, context]])
        assert worst is not None
        shown = np.unique(np.random.default_rng(0).integers(self.index.count, size=4096))
        values = listed_profiles(self.problem, self.index.profiles(shown)).values
        return Regret.of(
            gains.T,
            self.weights,
            tolerance,
            exact=True,
            worst=worst.measured(self.oracle) if worst.amount > tolerance else worst,
            revenue_changes=self.revenue[lied_to] - self.revenue,
            shown=(values.reshape(-1, self.problem.items), gains[:, shown].T.ravel()),
        )

    def interim_participation(self, tolerance: float) -> Violation:
        worst, rate, witness = 0.0, 0.0, None
        fault: Fault = "participation"
        for bidder, prior in enumerate(self.problem.bidders):
            menus, types = self._by_type(bidder, self.entries[bidder]), prior.types
            loss = -np.einsum("tk,ktc,tc->t", _tastes(types), menus, self._beliefs(bidder))
            rate += float(types.probabilities @ (loss > tolerance)) / len(self.problem.bidders)
            if loss.max() > max(worst, tolerance):
                witness = Witness(fault, bidder, self._cases(bidder, int(loss.argmax()), None), 0).measured(self.oracle)
            worst = max(worst, float(loss.max()))
        return Violation(witness.amount if witness else worst, rate, witness)

    def _bayesian_lies(self, bidder: int, menus: Floats, tolerance: float) -> tuple[Floats, Ints]:
        types, beliefs = self.problem.bidders[bidder].types, self._beliefs(bidder)
        truths = np.arange(len(types))

        def against(own: Ints, belief: Floats) -> tuple[Floats, Ints]:
            dearest = (-menus[-1]).max(1, where=belief > 0, initial=-np.inf, keepdims=True)
            return self._best_lies(types, own, menus @ belief[:, None], dearest, tolerance)

        if self.problem.joint is None:
            return against(truths, beliefs[0])
        found = [against(truths[[t]], beliefs[t]) for t in truths]
        return np.concatenate([gain for gain, _ in found]), np.concatenate([lie for _, lie in found])

    def _best_lies(
        self, types: Types, truths: Ints, menus: Floats, charges: Floats, tolerance: float
    ) -> tuple[Floats, Ints]:
        """For each of `truths` and each context of `menus` (items + 1, types, contexts), the largest gain and its lie."""
        tastes, count, contexts = _tastes(types), len(types), menus.shape[2]
        gains, lies = np.empty((len(truths), contexts)), np.tile(truths[:, None], contexts)
        for columns in chunks(contexts, count * min(len(truths), 16), 1 << 17):
            menu = np.ascontiguousarray(menus[:, :, columns]).reshape(len(menus), -1)
            for rows in chunks(len(truths), menu.shape[1], 1 << 17):
                own = truths[rows]
                worth = (tastes[own] @ menu).reshape(len(own), count, -1)
                honest = worth[np.arange(len(own)), own]
                allowed = types.may_report(own[:, None], np.arange(count))
                if not self.problem.verified_budgets:
                    allowed |= types.may_report(np.arange(count), own[:, None])
                worth[~allowed] = -np.inf
                if np.isfinite(types.budgets).any():
                    budgets = types.budgets[own, None, None]
                    worth[~affordable(charges[:, columns], budgets, types.budgets[:, None], tolerance)] = -np.inf
                gains[rows, columns] = gain = np.maximum(worth.max(1) - honest, 0)
                if gain.max() > tolerance:
                    lies[rows, columns] = np.where(gain > tolerance, worth.argmax(1), own[:, None])
        return gains, lies

    def _stride(self, bidder: int) -> int:
        return prod(self.index.type_counts[bidder + 1 :])

    def _by_type(self, bidder: int, table: Floats | Ints) -> Floats:
        """(..., profiles) as (..., the bidder's types, contexts)."""
        count, lead = self.index.type_counts[bidder], table.shape[:-1]
        return np.asarray(
            table.reshape(*lead, -1, count, self._stride(bidder)).swapaxes(-3, -2).reshape(*lead, count, -1)
        )

    def _by_profile(self, bidder: int, table: Floats | Ints) -> Ints:
        """(types, contexts or 1) as (profiles,)."""
        count = len(table)
        full = np.broadcast_to(table, (count, self.index.count // count))
        return np.asarray(full.reshape(count, -1, self._stride(bidder)).swapaxes(0, 1).ravel())

    def _beliefs(self, bidder: int) -> Floats:
        mass = self._by_type(bidder, self.weights)
        if self.problem.joint is None:
            return np.broadcast_to(mass.sum(0), mass.shape)
        total = mass.sum(1, keepdims=True)
        return np.asarray(mass / np.where(total > 0, total, 1))

    def _cases(self, bidder: int, truth: int, context: int | None) -> Profiles:
        """The profile of one context, or those of all that the type believes possible."""
        weights = self._beliefs(bidder)[truth] if context is None else np.ones(1)
        contexts = np.flatnonzero(weights) if context is None else np.array([context])
        before, after = np.divmod(contexts, stride := self._stride(bidder))
        numbers = (before * self.index.type_counts[bidder] + truth) * stride + after
        return listed_profiles(self.problem, self.index.profiles(numbers), weights[weights > 0])


def _tastes(types: Types) -> Floats:
    return np.column_stack([types.values, np.ones(len(types))])
