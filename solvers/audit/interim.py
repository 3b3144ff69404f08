"""Bayesian regret and interim participation, by sampling the rivals.

A lie is chosen against one sample of rivals and measured on another, and an accusation must survive a third with a
margin. Otherwise sampling noise would accuse truthful mechanisms.
"""

from dataclasses import replace

import numpy as np

from mechopt.formulations.arrays import Floats, chunks
from mechopt.formulations.auction.sampling import Profiles, Sampler
from mechopt.formulations.errors import TooLargeError
from mechopt.solvers.audit.budgets import affordable
from mechopt.solvers.audit.dominant import reports_of, searched_bidders, with_reports
from mechopt.solvers.audit.oracle import Oracle
from mechopt.solvers.audit.regret import Regret
from mechopt.solvers.audit.search import LieSearch, Temptation
from mechopt.solvers.audit.tally import Violation, net_revenue
from mechopt.solvers.audit.witness import Witness, one_case
from mechopt.solvers.base import Deadline
from mechopt.solvers.progress import task

_LOG_ODDS = np.log(1e6)  # A false accusation has about one chance in a million.
_CHOOSING, _MEASURING, _BATCH = 256, 2048, 8


class InterimAudit:
    def __init__(self, oracle: Oracle, rng: np.random.Generator, tolerance: float) -> None:
        if oracle.problem.joint is not None:
            raise TooLargeError("an interim audit under a joint prior must list every profile, and these are too many")
        self.oracle, self.problem, self.rng, self.tolerance = oracle, oracle.problem, rng, tolerance
        self.sampler = Sampler(self.problem)
        self.bidders = searched_bidders(len(self.problem.bidders))

    def regret(self, bid_budget: float, deadline: Deadline) -> Regret:
        searches = {
            i: LieSearch(self.problem.bidders[i], self.rng, self.tolerance, self.problem.verified_budgets)
            for i in self.bidders
        }
        per_profile = sum(search.tries(deep=False) for search in searches.values()) * np.prod(self.problem.shape)
        wanted = int(np.clip(4 * bid_budget / (per_profile * _CHOOSING), _BATCH, 256))
        sample = self.sampler.even(256, self.rng, tilted=False)
        batches: list[tuple[Floats, Floats]] = []
        with task("Searching for lies", wanted // _BATCH) as advance:
            while len(batches) < wanted // _BATCH and not (batches and deadline.passed):
                profiles = sample[len(batches) * _BATCH : (len(batches) + 1) * _BATCH]
                found = [self._lies(search, i, profiles) for i, search in searches.items()]
                batches.append((np.stack([lie for lie, _ in found], 1), np.stack([gain for _, gain in found], 1)))
                advance()
        lies, gains = map(np.concatenate, zip(*batches, strict=True))
        sample = sample[: len(gains)]
        row, column = divmod(int(gains.argmax()), gains.shape[1])
        bidder = self.bidders[column]
        claim = Witness("regret", bidder, sample[row : row + 1], float(gains[row, column]), lies[row, column])
        witness = self._confirmed(claim)
        changes = np.zeros(len(gains))
        if witness is None:
            gains = np.zeros_like(gains)
        else:
            bids, budgets = sample.values.copy(), sample.budgets.copy()
            bids[:, self.bidders], budgets[:, self.bidders] = lies[..., :-1], lies[..., -1]
            told = replace(sample, values=bids, budgets=budgets)
            after, before = (net_revenue(self.problem, part, self.oracle(part)) for part in (told, sample))
            changes = after - before
        shown = sample.values[:, self.bidders].reshape(gains.size, -1), gains.ravel()
        return Regret.of(
            gains, np.ones(len(gains)), self.tolerance, exact=False, worst=witness, revenue_changes=changes, shown=shown
        )

    def participation(self) -> Violation:
        sample = self.sampler.even(128, self.rng, tilted=False)
        claims, rates = [], []
        for bidder in self.bidders:
            truths = reports_of(sample, bidder)
            truths[0] = [*(m.lowest for m in self.problem.bidders[bidder].marginals), truths[:, -1].min()]
            truths[0] = LieSearch(self.problem.bidders[bidder], self.rng, self.tolerance).declared(truths[0])
            own = with_reports(sample, bidder, truths[:, None])
            losses = -self._worth(bidder, own, truths[:, None], self._rivals(_MEASURING // 2))[:, 0]
            case = one_case(own, row := int(losses.argmax()))
            claims.append(Witness("participation", bidder, case, float(losses[row])))
            rates.append((losses[1:] > self.tolerance).mean())
        witness = self._confirmed(max(claims, key=lambda claim: claim.amount))
        return Violation(witness.amount, float(np.mean(rates)), witness) if witness else Violation()

    def _rivals(self, count: int) -> Profiles:
        return self.sampler.even(count if len(self.problem.bidders) > 1 else 1, self.rng, tilted=False)

    def _worth(self, bidder: int, own: Profiles, reports: Floats, rivals: Profiles) -> Floats:
        """What `reports` (profiles, tries, items + 1) are worth to the bidder's types in `own`, against `rivals`."""
        flat, tasks = reports.reshape(-1, reports.shape[2]), own.tasks[:, bidder].repeat(reports.shape[1], axis=0)
        menu = np.empty(flat.shape)
        dearest = np.empty(len(flat))
        for rows in chunks(len(flat), rivals.values.size, 1 << 19):
            tries = np.broadcast_to(flat[rows], (len(rivals), *flat[rows].shape))
            told = with_reports(rivals, bidder, tries)
            told.tasks[:, bidder] = np.tile(tasks[rows], (len(rivals), 1))
            allocation, payments = self.oracle(told)
            menu[rows, :-1] = allocation[:, bidder].reshape(len(rivals), -1, self.problem.items).mean(0)
            menu[rows, -1] = payments[:, bidder].reshape(len(rivals), -1).mean(0)
            dearest[rows] = payments[:, bidder].reshape(len(rivals), -1).max(0)
        entries = menu.reshape(reports.shape)
        worth = np.einsum("ptj,pj->pt", entries[..., :-1], own.values[:, bidder]) - entries[..., -1]
        can_pay = affordable(
            dearest.reshape(worth.shape), own.budgets[:, bidder, None], reports[..., -1], self.tolerance
        )
        can_pay |= (reports == reports_of(own, bidder)[:, None]).all(2)
        return np.where(can_pay, worth, -np.inf)

    def _lies(self, search: LieSearch, bidder: int, own: Profiles) -> tuple[Floats, Floats]:
        rivals, truths = self._rivals(_CHOOSING), reports_of(own, bidder)
        lies, _ = search.best_lies(Temptation(truths, lambda reports: self._worth(bidder, own, reports, rivals)))
        worth = self._worth(bidder, own, np.stack([truths, lies], axis=1), self._rivals(_MEASURING))
        return lies, np.where(np.isfinite(worth[:, 1]), worth[:, 1] - worth[:, 0], 0.0)

    def _confirmed(self, claim: Witness) -> Witness | None:
        """The claim on fresh rivals, if it passes the tolerance by Bernstein's margin."""
        if claim.amount <= self.tolerance:
            return None
        if len(self.problem.bidders) == 1:
            return replace(claim, cases=replace(claim.cases, weights=np.ones(1))).measured(self.oracle)
        truth = reports_of(claim.cases, claim.bidder)
        # The witness carries its sample, so the smallest one that convicts is kept.
        for count in (1 << 10, 1 << 13, 1 << 16):
            count = max(1 << 10, min(count, (1 << 22) // claim.cases.values.size))
            rivals = self.sampler.plain(count, self.rng)
            cases = with_reports(rivals, claim.bidder, np.tile(truth, (count, 1, 1)))
            cases.tasks[:, claim.bidder] = claim.cases.tasks[0, claim.bidder]
            if claim.lie is not None and np.isinf(
                self._worth(claim.bidder, claim.cases, claim.lie[None, None], rivals)
            ):
                return None
            amounts = replace(claim, cases=cases).amounts(self.oracle)
            # The second term allows for a large loss that is too rare to have been drawn.
            reach = max(float(np.ptp(amounts)), self.problem.value_scale, float(self.problem.best_value(truth[0, :-1])))
            margin = np.sqrt(2 * _LOG_ODDS * amounts.var() / count) + _LOG_ODDS * reach / count
            if amounts.mean() - margin > self.tolerance:
                return replace(claim, cases=cases, amount=float(cases.weights @ amounts))
        return None
