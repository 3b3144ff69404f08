"""A reserve's held-out gain, and its bootstrap interval."""

from typing import NamedTuple

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.logs.problem import BidLog
from mechopt.solvers.logs.tally import Curves, Tally, ratio

AS_RUN = -1


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


class Policy(NamedTuple):
    """A reserve, or None for the auctions as they were run, with what it does to the average auction.

    `gain` over the baseline is in money, net of the fallback. `share` is that gain over the baseline's `payments`.
    """

    reserve: float | None
    gain: Estimate
    share: Estimate
    payments: float
    unsold: float


class Scores:
    """The rows of `curves` are the whole log, the log less each fold in turn, and then bootstrap resamples."""

    def __init__(
        self,
        log: BidLog,
        tally: Tally,
        reserves: Floats,
        curves: Curves,
        *,
        folds: int,
        confidence: float,
    ) -> None:
        lots = log.lots
        self._log, self._reserves, self._folds = log, reserves, folds
        self._tails = [(1 - confidence) / 2, (1 + confidence) / 2]
        self._prices = lots.price
        # A last column stands for the auctions as they were run.
        gain, self._unsold = (np.pad(curve, ((0, 0), (0, 1))) for curve in curves)
        self.baseline = AS_RUN if log.baseline is None else int(np.searchsorted(reserves, log.sign * log.baseline))
        self._gain = gain - gain[:, [self.baseline]]
        self._payments = log.sign * (tally.total(self._prices) + gain) - log.fallback * self._unsold
        self._auctions = (tally.takes @ np.bincount(tally.blocks)) / log.sold_share
        # Lost sales that are inferred from the far more frequent low prices need no allowance for an unseen one.
        inferred = log.rule == "ascending" and not log.priced
        self._unseen = 0.0 if inferred else (1 - tally.unseen[1 + folds :]) * lots.scale.mean()

    def policy(self, picks: Ints) -> Policy:
        """`picks` are positions among the reserves: the one to use, and then the one chosen without each fold.

        A fold's score is what it adds to the total gain of a reserve chosen without it. Where the gain is a sum over
        auctions that is the fold's own sum. Elsewhere it spares us fitting a distribution to a tenth of the log.
        """
        log, pick, folds = self._log, int(picks[0]), np.arange(1, 1 + self._folds)
        if pick != self.baseline and self._is_idle(pick):
            pick = AS_RUN
        picks = np.full_like(picks, pick) if pick in (AS_RUN, self.baseline) else picks
        held_out = (self._gain[0, picks[folds]] - self._gain[folds, picks[folds]]).sum()
        totals = self._gain[:, pick].copy()
        if pick != self.baseline:
            stake = self._reserves[max(pick, self.baseline)] - log.sign * log.fallback
            totals[1 + self._folds :] += self._unseen * stake * (1 if pick > self.baseline else -1)

        def estimate(units: Floats) -> Estimate:
            figures, value = ratio(totals, units), float(ratio(held_out, units[0]))
            low, high = np.quantile(figures[1 + self._folds :], self._tails)
            # The interval spans the held-out figure and the whole log's, which differ if the folds choose otherwise.
            shift = value - figures[0]
            return Estimate(value, float(min(low + min(shift, 0), value)), float(max(high + max(shift, 0), value)))

        unsold = self._unsold[0, pick]
        paid = self._payments[0, pick] + log.sign * (held_out - totals[0])
        return Policy(
            reserve=None if pick == AS_RUN else log.sign * float(self._reserves[pick]) + 0.0,
            gain=estimate(self._auctions),
            share=estimate(self._payments[:, self.baseline]),
            payments=float(max(paid, 0) / self._auctions[0]),
            unsold=float(1 - log.sold_share * (1 - unsold / log.lots.scale.sum())),
        )

    def curve(self) -> Floats:
        """(reserves, 4): each reserve, its gain on the whole log as a share, and a pointwise interval."""
        shares = ratio(self._gain[:, :-1], self._payments[:, [self.baseline]])
        band = np.quantile(shares[1 + self._folds :], self._tails, axis=0)
        return np.column_stack([self._log.sign * self._reserves, shares[0], *band])

    def _is_idle(self, pick: int) -> bool:
        """Whether this reserve would have changed no auction in the log."""
        return pick == AS_RUN or bool(self._reserves[pick] <= self._prices.min())
