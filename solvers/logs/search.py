"""Choosing a reserve from a log, and measuring its gain on auctions that had no part in the choice."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import InputError, require_count
from mechopt.formulations.logs.lots import Lots
from mechopt.formulations.logs.problem import BidLog
from mechopt.solvers.logs import checks
from mechopt.solvers.logs.choice import choose
from mechopt.solvers.logs.first_price import first_price, markets, value_quantiles
from mechopt.solvers.logs.replay import ascending, at_least, second_price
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
    `alike` says whether the bids pass for independent. `refuted` marks first-price bids that could not be unshaded.
    """

    chosen: Policy
    baseline: Policy
    as_run: Policy
    naive: Policy | None
    cautious: Policy | None
    curve: Floats
    rivals_known: bool | None
    alike: bool | None
    refuted: bool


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
        reserves = np.unique([*quantiles, lots.bids.min(), fallback, *named])
        shares = grid[np.minimum(np.searchsorted(quantiles, reserves), len(grid) - 1)]

        lowest = int(np.searchsorted(reserves, fallback))

        def picks(curves: Curves) -> Ints:
            end = max(_last_backed(lots, curves), lowest) + 1
            few = Curves(*(curve[: 1 + self.folds + _COPIES_FOR_CHOICE, :end] for curve in curves))
            return choose(reserves[:end], shares[:end], few, 1 + self.folds, len(lots), fallback)

        chosen = picks(curves := model(tally, reserves, fallback))
        refuted = log.rule == "first-price" and _rests_on_tail(lots, curves, fallback, lowest, chosen[0])
        if refuted:
            chosen = picks(curves := at_least(tally, reserves, fallback))
        choices = [chosen]
        if naive and log.rule != "second-price":
            choices.append(picks(second_price(tally, reserves, fallback)))

        score = partial(Scores, log, tally, reserves, folds=self.folds, confidence=self.confidence, rng=rng)
        scores, worst = score(curves), []
        policies = list(map(scores.policy, choices))
        if log.rule == "ascending":
            worst = list(map(score(at_least(tally, reserves, fallback)).policy, choices))
            if not alike:  # The log then bounds the winners' values, and no more.
                policies = list(map(_down_to, policies, worst))
        return Finding(
            chosen=policies[0],
            baseline=scores.policy(np.full_like(chosen, scores.baseline)),
            as_run=scores.policy(np.full_like(chosen, AS_RUN)),
            naive=policies[1] if len(policies) > 1 else None,
            cautious=worst[0] if worst else None,
            curve=scores.curve(),
            rivals_known=known,
            alike=alike,
            refuted=refuted,
        )


def _last_backed(lots: Lots, curves: Curves) -> int:
    """A reserve at which the log would have sold only a handful of lots rests on those alone, and is not tried."""
    sales = len(lots) * (1 - curves.unsold[0] / lots.scale.sum())
    return int(np.count_nonzero(sales >= min(_FEWEST_SALES, len(lots) / 4))) - 1


def _rests_on_tail(lots: Lots, curves: Curves, fallback: float, lowest: int, pick: int) -> bool:
    """Whether unshading says to give up most sales, and that a handful of lots would earn half of the best revenue.

    Equilibrium bids are bounded by the mean of the best rival value. Bids with a long tail of their own imply values
    with no mean, and ever larger gains from ever higher reserves.
    """
    sold, revenue = lots.scale.sum() - curves.unsold[0], lots.scale @ (lots.top - fallback) + curves.gain[0]
    return bool(sold[pick] < sold[lowest] / 4 and revenue[_last_backed(lots, curves)] > revenue[pick] / 2)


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
