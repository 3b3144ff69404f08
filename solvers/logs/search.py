"""Choosing a reserve from a log, and measuring its gain on auctions that had no part in the choice."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import InputError, require_count
from mechopt.formulations.logs.lots import Lots
from mechopt.formulations.logs.problem import BidLog
from mechopt.solvers.logs import checks
from mechopt.solvers.logs.choice import choose
from mechopt.solvers.logs.first_price import Reading, first_price, value_quantiles
from mechopt.solvers.logs.replay import ascending, at_least, second_price
from mechopt.solvers.logs.scores import AS_RUN, Estimate, Policy, Scores
from mechopt.solvers.logs.tally import Curves, Tally, levels

_BLOCKS = 500
_CANDIDATES = 300
_COPIES_FOR_CHOICE = 200
_FEWEST_SALES = 20

Model = Callable[[Tally, Floats, float], Curves]


class _Method(NamedTuple):
    """How to read the bids, quantiles of the values behind them, and what was assumed.

    `doubt` is another reading that the log cannot rule out, which intervals must span too.
    """

    model: Model
    quantiles: Floats
    doubt: Model | None = None
    alike: bool | None = None
    rivals: str | None = None


@dataclass(frozen=True)
class Finding:
    """`naive` takes bids for values. `cautious` is the chosen reserve if no winner would have paid more than they did.

    `curve` (reserves, 4) holds each candidate, its gain on the whole log as a share, and that gain's interval.
    `alike` says whether the bids pass for independent. In a first-price log, `rivals` is what bidders knew of their
    number, and `refuted` marks bids that could not be unshaded.
    """

    chosen: Policy
    baseline: Policy
    as_run: Policy
    naive: Policy | None
    cautious: Policy | None
    curve: Floats
    rivals: str | None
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
        tally, grid = self._tally(lots, rng), levels(_CANDIDATES)
        method = _method(log, tally, grid)
        quantiles = np.minimum(method.quantiles, 0) if log.procurement else method.quantiles  # No cost is negative.
        named = [] if log.baseline is None else [log.sign * log.baseline]
        reserves = np.unique([*quantiles, lots.bids.min(), fallback, *named])
        shares = grid[np.minimum(np.searchsorted(quantiles, reserves), len(grid) - 1)]
        lowest = int(np.searchsorted(reserves, fallback))

        def picks(curves: Curves) -> Ints:
            end = max(_last_backed(lots, curves), lowest) + 1
            few = Curves(*(curve[: 1 + self.folds + _COPIES_FOR_CHOICE, :end] for curve in curves))
            return choose(reserves[:end], shares[:end], few, 1 + self.folds, len(lots), fallback)

        def score(curves: Curves) -> Scores:
            return Scores(log, tally, reserves, curves, folds=self.folds, confidence=self.confidence, rng=rng)

        curves = method.model(tally, reserves, fallback)
        chosen = picks(curves)
        refuted = log.rule == "first-price" and _rests_on_tail(lots, curves, fallback, lowest, chosen[0])
        if refuted:
            curves = at_least(tally, reserves, fallback)
            chosen = picks(curves)
        scores = [score(curves)]
        if method.doubt is not None and not refuted:
            scores.append(score(method.doubt(tally, reserves, fallback)))

        def policy(choices: Ints) -> Policy:
            return _spanning([reading.policy(choices) for reading in scores])

        naive = naive and log.rule != "second-price"
        return Finding(
            chosen=policy(chosen),
            baseline=policy(np.full_like(chosen, scores[0].baseline)),
            as_run=policy(np.full_like(chosen, AS_RUN)),
            naive=policy(picks(second_price(tally, reserves, fallback))) if naive else None,
            cautious=score(at_least(tally, reserves, fallback)).policy(chosen) if log.rule == "ascending" else None,
            curve=scores[0].curve(),
            rivals=method.rivals,
            alike=method.alike,
            refuted=refuted,
        )

    def _tally(self, lots: Lots, rng: np.random.Generator) -> Tally:
        """Its resamples are the whole log, the log less each fold in turn, and then the bootstrap's."""
        blocks = min(_BLOCKS, len(lots))
        others = np.arange(blocks) % self.folds != np.arange(self.folds)[:, None]
        takes = np.vstack([np.ones(blocks), others, rng.multinomial(blocks, [1 / blocks] * blocks, self.resamples)])
        return Tally(lots, rng.permutation(len(lots)) % blocks, lots.scale, takes)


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


def _spanning(policies: list[Policy]) -> Policy:
    """The first, with intervals that take in those of the others."""

    def span(*estimates: Estimate) -> Estimate:
        values, lows, highs = zip(*estimates, strict=True)
        return Estimate(values[0], min(lows), max(highs))

    gain, share = span(*(policy.gain for policy in policies)), span(*(policy.share for policy in policies))
    return policies[0]._replace(gain=gain, share=share)


def _method(log: BidLog, tally: Tally, grid: Floats) -> _Method:
    if log.rule == "first-price":
        reading = checks.sealed_reading(log, tally)
        # Lots that differ a little leave the same marks as a hidden number of rivals.
        doubt = partial(first_price, reading=Reading("hidden", False)) if reading == ("hidden", True) else None
        quantiles = value_quantiles(tally, reading, grid)
        return _Method(partial(first_price, reading=reading), quantiles, doubt, reading.alike, reading.rivals)
    quantiles = np.quantile(log.lots.bids, grid, method="nearest")
    if log.rule == "second-price":
        return _Method(second_price, quantiles)
    alike = checks.open_bids_alike(tally)
    # If lots differ, the log bounds the winners' values, and no more.
    return _Method(partial(ascending, alike=alike), quantiles, None if alike else at_least, alike)
