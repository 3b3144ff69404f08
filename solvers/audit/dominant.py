"""Regret against known rival bids, by search at sampled profiles."""

from dataclasses import replace
from time import monotonic

import numpy as np

from mechopt.formulations.arrays import Floats, chunks
from mechopt.formulations.auction.sampling import Profiles, Sampler
from mechopt.solvers.audit.budgets import affordable
from mechopt.solvers.audit.oracle import Oracle
from mechopt.solvers.audit.regret import Regret
from mechopt.solvers.audit.search import LieSearch, Temptation
from mechopt.solvers.audit.tally import net_revenue
from mechopt.solvers.audit.witness import Witness, one_case
from mechopt.solvers.base import Deadline
from mechopt.solvers.progress import task

MAX_SEARCHED_BIDDERS = 12

_SCOUTS = 8
_MOST_PROFILES, _LARGEST_BATCH = 4096, 512


def searched_bidders(count: int) -> list[int]:
    """Every bidder, or an even spread of them if they are many."""
    return sorted(set(np.linspace(0, count - 1, min(count, MAX_SEARCHED_BIDDERS)).round().astype(int).tolist()))


def reports_of(profiles: Profiles, bidder: int) -> Floats:
    return np.column_stack([profiles.values[:, bidder], profiles.budgets[:, bidder]])


def with_reports(profiles: Profiles, bidder: int, reports: Floats) -> Profiles:
    """Each profile repeated, once for each of the bidder's `reports` (profiles, tries, items + 1)."""
    told = profiles[np.arange(len(profiles)).repeat(reports.shape[1])]
    told.values[:, bidder], told.budgets[:, bidder] = reports[..., :-1].reshape(len(told), -1), reports[..., -1].ravel()
    return told


def temptation(oracle: Oracle, profiles: Profiles, bidder: int, tolerance: float) -> Temptation:
    values = profiles.values[:, bidder]

    def utility(reports: Floats) -> Floats:
        worth = np.empty(reports.shape[:2])
        for rows in chunks(len(reports), reports.shape[1] * profiles.values[0].size, 1 << 18):
            allocation, payments = oracle(with_reports(profiles[rows], bidder, reports[rows]))
            shares = allocation[:, bidder].reshape(-1, reports.shape[1], values.shape[1])
            paid = payments[:, bidder].reshape(len(shares), -1)
            can_pay = affordable(paid, profiles.budgets[rows, bidder, None], reports[rows, :, -1], tolerance)
            can_pay |= (reports[rows] == reports_of(profiles[rows], bidder)[:, None]).all(2)
            worth[rows] = np.where(can_pay, np.einsum("ptj,pj->pt", shares, values[rows]) - paid, -np.inf)
        return worth

    def slope(reports: Floats) -> tuple[Floats, Floats]:
        truths = np.repeat(values, reports.shape[1], axis=0)
        worth, gradient = oracle.slope(with_reports(profiles, bidder, reports), bidder, truths)
        return worth.reshape(reports.shape[:2]), gradient.reshape(*reports.shape[:2], -1)

    highest_rivals = np.sort(np.delete(profiles.values, bidder, axis=1), axis=1)[:, -2:]
    return Temptation(reports_of(profiles, bidder), utility, slope if oracle.differentiable else None, highest_rivals)


class DominantSearch:
    """Searches batches of profiles for each bidder's best lie, and remembers the worst case."""

    def __init__(self, oracle: Oracle, rng: np.random.Generator, tolerance: float) -> None:
        self.oracle, self.rng, self.tolerance = oracle, rng, tolerance
        bidders = oracle.problem.bidders
        self.searches = {
            i: LieSearch(bidders[i], rng, tolerance, oracle.problem.verified_budgets)
            for i in searched_bidders(len(bidders))
        }
        self.worst: Witness | None = None

    def search(self, profiles: Profiles, *, deep: bool = False) -> tuple[Floats, Floats]:
        """Gains (profiles, searched bidders), and the change in revenue if all tell their lies at once."""
        gains, bids, budgets = [], profiles.values.copy(), profiles.budgets.copy()
        for bidder, search in self.searches.items():
            lies, gain = search.best_lies(temptation(self.oracle, profiles, bidder, self.tolerance), deep=deep)
            pays = gain > self.tolerance
            bids[pays, bidder], budgets[pays, bidder] = lies[pays, :-1], lies[pays, -1]
            gains.append(gain)
            if self.worst is None or gain.max() > self.worst.amount:
                row = gain.argmax()
                self.worst = Witness("regret", bidder, one_case(profiles, int(row)), float(gain[row]), lies[row].copy())
        told = replace(profiles, values=bids, budgets=budgets)
        after, before = (net_revenue(self.oracle.problem, part, self.oracle(part)) for part in (told, profiles))
        return np.column_stack(gains), after - before

    def regret(self, bid_budget: float, deadline: Deadline, *, scout: bool) -> Regret:
        """Search as many profiles as pass about `bid_budget` bids to the mechanism, or as the deadline allows."""
        sampler = Sampler(self.oracle.problem)
        # A small first batch tells how slow the mechanism is.
        sample, started = sampler.even(_MOST_PROFILES, self.rng, tilted=False), monotonic()
        found = [self.search(sample[:2])]
        pace = (monotonic() - started) / 2
        deep = scout and self._needs_depth(sampler, bid_budget, deadline)
        wanted = int(np.clip(bid_budget / self._bids_per_profile(deep=deep), 4, _MOST_PROFILES))
        if self.oracle.differentiable:  # Networks are slow, and climbing doubles their work.
            wanted = max(4, wanted // 4)
        done = 2
        if deep:
            found, done, pace = [], 0, pace * self._bids_per_profile(deep=True) / self._bids_per_profile(deep=False)
        with task("Searching for lies") as advance:
            while done < wanted and (not found or pace < deadline.left):
                size = int(max(2, min(wanted - done, 32 if deep else _LARGEST_BATCH, deadline.left / pace)))
                # Batches are fixed powers of four until the deadline is near, so that a seed repeats its result.
                size, started = min(size, max(32, 4 * done), _MOST_PROFILES - done), monotonic()
                found.append(self.search(sample[done : done + size], deep=deep))
                pace, done = (monotonic() - started) / size, done + size
                advance()
        gains, changes = map(np.concatenate, zip(*found, strict=True))
        values = sample.values[:done, list(self.searches)].reshape(gains.size, -1)
        assert self.worst is not None
        worst = self.worst.measured(self.oracle)
        return Regret.of(
            gains,
            np.ones(done),
            self.tolerance,
            exact=False,
            worst=worst,
            revenue_changes=changes,
            shown=(values, gains.ravel()),
        )

    def _bids_per_profile(self, *, deep: bool) -> int:
        bidders, items = self.oracle.problem.shape
        return sum(search.tries(deep=deep) for search in self.searches.values()) * bidders * items

    def _needs_depth(self, sampler: Sampler, bid_budget: float, deadline: Deadline) -> bool:
        """Search a few profiles densely. Do they show gains that the usual search misses, even after seeing them?"""
        scouts = int(min(_SCOUTS, bid_budget / self._bids_per_profile(deep=True) / 4))
        if not scouts or all(search.lists_types for search in self.searches.values()):
            return False
        deadline, usual, dense = deadline.share(0.4), 0.0, 0.0
        for scout in range(scouts):
            if not deadline.passed:
                profiles = sampler.plain(2, self.rng)
                before, after = self.search(profiles)[0].sum(), self.search(profiles, deep=True)[0].sum()
                if scout >= scouts // 2:
                    usual, dense = usual + before, dense + after
        return bool(dense > 1.05 * usual + self.tolerance)
