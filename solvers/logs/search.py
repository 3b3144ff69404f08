"""Choosing a reserve from a log, and measuring its gain on auctions that had no part in the choice."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import InputError, require_count
from mechopt.formulations.logs.problem import BidLog
from mechopt.solvers.logs import checks
from mechopt.solvers.logs.choice import choose
from mechopt.solvers.logs.first_price import first_price, markets, value_quantiles
from mechopt.solvers.logs.replay import ascending, replay, second_price
from mechopt.solvers.logs.scores import AS_RUN, Policy, Scores
from mechopt.solvers.logs.tally import Curves, Tally, levels

_BLOCKS = 500
_CANDIDATES = 300
_COPIES_FOR_CHOICE = 200
_FEWEST_SALES = 20

Model = Callable[[Tally, Floats, float], Curves]


@dataclass(frozen=True)
class Finding:
    """`naive` takes bids for values. `cautious` is the chosen reserve if no winner would have paid more than they did.

    `curve` (reserves, 4) holds each candidate, its gain on the whole log as a share, and that gain's interval.
    """

    chosen: Policy
    baseline: Policy
    as_run: Policy
    naive: Policy | None
    cautious: Policy | None
    curve: Floats
    rivals_known: bool | None
    alike: bool | None


@dataclass(frozen=True, kw_only=True)
class ReserveSearch:
    """The reserve is chosen on the whole log. Each of `folds` then scores the reserve that the others would choose."""

    folds: int = 10
    resamples: int = 1000
    confidence: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        require_count("folds", self.folds, 30, least=2)
        require_count("resamples", self.resamples, 20_000, least=100)
        require_count("seed", self.seed, least=0)
        if not 0.5 <= self.confidence <= 1 - 10 / self.resamples:
            raise InputError(f"confidence must be from 0.5 to {1 - 10 / self.resamples:g}, or resamples must be more")

    def search(self, log: BidLog, *, naive: bool = False) -> Finding:
        lots, fallback, rng = log.lots, log.sign * log.fallback, np.random.default_rng(self.seed)
        blocks = min(_BLOCKS, len(lots))
        others = np.arange(blocks) % self.folds != np.arange(self.folds)[:, None]
        takes = np.vstack([np.ones(blocks), others, rng.multinomial(blocks, [1 / blocks] * blocks, self.resamples)])
        tally = Tally(lots, rng.permutation(len(lots)) % blocks, lots.scale, takes)

        grid = levels(_CANDIDATES)
        model, quantiles, known, alike = _reading(log, tally, grid)
        if log.procurement:  # No one's cost is negative.
            quantiles = np.minimum(quantiles, 0)
        named = [] if log.baseline is None else [log.sign * log.baseline]
        reserves = np.unique([*quantiles, fallback, *named])
        shares = grid[np.minimum(np.searchsorted(quantiles, reserves), len(grid) - 1)]

        def picks(curves: Curves) -> Ints:
            # A reserve at which the log would have sold only a handful of lots rests on those alone.
            sales = len(lots) * (1 - curves.unsold[0] / lots.scale.sum())
            backed = np.count_nonzero(sales >= min(_FEWEST_SALES, len(lots) / 4))
            end = max(backed, np.searchsorted(reserves, fallback) + 1)
            few = Curves(*(curve[: 1 + self.folds + _COPIES_FOR_CHOICE, :end] for curve in curves))
            return choose(reserves[:end], shares[:end], few, 1 + self.folds, len(lots), fallback)

        score = partial(Scores, log, tally, reserves, folds=self.folds, confidence=self.confidence, rng=rng)
        curves = model(tally, reserves, fallback)
        scores, chosen = score(curves), picks(curves)
        replayed = picks(second_price(tally, reserves, fallback)) if naive and log.rule != "second-price" else None
        best, cautious = scores.policy(chosen), None
        simple = None if replayed is None else scores.policy(replayed)
        if log.rule == "ascending":
            worst = score(replay(tally, reserves, fallback, lots.top))
            cautious = worst.policy(chosen)
            if not alike:  # The log then bounds the winners' values, and no more.
                best = _down_to(best, cautious)
                if simple is not None and replayed is not None:
                    simple = _down_to(simple, worst.policy(replayed))
        return Finding(
            chosen=best,
            baseline=scores.policy(np.full_like(chosen, scores.baseline)),
            as_run=scores.policy(np.full_like(chosen, AS_RUN)),
            naive=simple,
            cautious=cautious,
            curve=scores.curve(),
            rivals_known=known,
            alike=alike,
        )


def _down_to(policy: Policy, worst: Policy) -> Policy:
    gain = policy.gain._replace(low=min(policy.gain.low, worst.gain.low))
    return policy._replace(gain=gain, share=policy.share._replace(low=min(policy.share.low, worst.share.low)))


def _reading(log: BidLog, tally: Tally, grid: Floats) -> tuple[Model, Floats, bool | None, bool | None]:
    """How to read the bids, quantiles of the values behind them, and what was assumed: rivals known, lots alike."""
    if log.rule == "first-price":
        known = checks.rivals_known(log)
        alike = checks.sealed_bids_alike(markets(tally, known))
        model = partial(first_price, rivals_known=known, alike=alike)
        return model, value_quantiles(tally, known, alike, grid), known, alike
    quantiles = np.quantile(log.lots.bids, grid, method="nearest")
    if log.rule == "second-price":
        return second_price, quantiles, None, None
    alike = checks.open_bids_alike(tally)
    return partial(ascending, alike=alike), quantiles, None, alike
