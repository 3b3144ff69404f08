"""Designing the auctions in which clusters are sold, and measuring them all on the same needs."""

from dataclasses import dataclass, replace

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.sampling import Sampler
from mechopt.formulations.mechanisms.base import Mechanism
from mechopt.formulations.populations.one_shot import OneShotSale
from mechopt.formulations.populations.owners import Owners
from mechopt.formulations.populations.sales import Sale, SaleOutcome, SequentialSale
from mechopt.formulations.priors.finite import samples
from mechopt.solvers.base import Deadline
from mechopt.solvers.baselines import Myerson, SecondPrice
from mechopt.solvers.learned.learners import MyersonNet

_FULLY_TRAINED_ROUNDS = 5
_WAITING_OWNERS, _WAITS = 4, 4


@dataclass(frozen=True)
class Waiting:
    """What an owner gains by sitting out the first rounds while the others bid honestly: lower bounds on regret.

    `gain` is the expected gain of the best plan tried, in which `owner` waits `rounds` whatever its need, against
    the `honest` utility that it would expect otherwise. `worst` is the most that any plan gained in one sale.
    """

    owner: int
    rounds: int
    gain: float
    gain_se: float
    honest: float
    worst: float


@dataclass(frozen=True)
class SaleFigures:
    """One way of selling, with honest bids. `revenues` has each cluster's. A standard error of 0 means exact."""

    name: str
    sale: Sale
    revenues: Floats
    revenues_se: Floats
    revenue: float
    revenue_se: float
    welfare: float
    welfare_se: float
    waiting: Waiting | None


def sell(at_once: OneShotSale, learner: MyersonNet | None, seed: int, effort: float) -> list[SaleFigures]:
    """Second price, Myerson's auction and (given a learner) MyersonNet in sequence, then the one-shot sale.

    Myerson's auction is optimal, and its revenue exact, in the first round. Later it keeps the rule that suits
    owners who have won nothing, while MyersonNet trains afresh on the needs that its earlier rounds leave.
    `effort` multiplies the number of simulated sales, at most tenfold.
    """
    coverage, owners, rng = at_once.coverage, at_once.owners, np.random.default_rng([seed, 3])
    sizes = coverage[at_once.order].tolist()
    # Under the paper's valuation every round opens alike.
    keys = sizes if owners.valuation == "coverage" else sizes[:1] * len(sizes)
    openings = {key: owners.opening_auction(key) for key in dict.fromkeys(keys)}
    sales, exact = {}, {}
    for name, solver in (("second price", SecondPrice()), ("Myerson", Myerson())):
        designs = {key: solver.design(opening) for key, opening in openings.items()}
        sales[name] = SequentialSale(coverage, owners, [designs[key].mechanism for key in keys])
        exact[name] = float(designs[keys[0]].revenue or 0.0)
    if learner is not None:
        sales["MyersonNet"] = _trained(at_once, learner, rng)

    needs = _draw(owners, int(np.clip(min(effort, 10) * min(4e6 / len(owners) / len(sizes), 1 << 17), 512, None)), rng)
    outcomes, first = {name: sale.clear(needs) for name, sale in sales.items()}, at_once.order[0]
    figures = []
    for name, sale in sales.items():
        # In the first round, only the difference from a revenue that is known exactly is left to sampling.
        known, prices = name if name in exact else "Myerson", outcomes[name].prices.copy()
        prices[:, first] = exact[known] + (prices[:, first] - outcomes[known].prices[:, first])
        figures.append(
            _figures(name, sale, outcomes[name]._replace(prices=prices), _waiting(sale, needs), name in exact)
        )
    fewer = needs[: max(512, 50_000_000 // at_once.width)]
    return [*figures, _figures("one-shot VCG", at_once, at_once.clear(fewer), None)]


def _draw(owners: Owners, count: int, rng: np.random.Generator) -> Floats:
    return Sampler(owners.needs).plain(count, rng).values[..., 0]


def _trained(layout: Sale, learner: MyersonNet, rng: np.random.Generator) -> SequentialSale:
    owners, deadline, rounds = layout.owners, Deadline(learner.time_limit), len(layout.order)
    needs = _draw(owners, min(1 << 15, (1 << 19) // len(owners)), rng)
    auctions: list[Mechanism] = []
    for position, coverage in enumerate(layout.coverage[layout.order]):
        if deadline.passed and auctions:
            auctions.append(auctions[-1])
            continue
        bids = owners.value(needs, coverage)[..., None]
        problem = Auction(items=1, prior=samples(bids)) if position else owners.opening_auction(coverage)
        settings = replace(
            learner,
            seed=learner.seed + position,
            effort=learner.effort * min(1, _FULLY_TRAINED_ROUNDS / rounds),
            time_limit=deadline.limit(1 / (rounds - position)),
            any_bid=True,
        )
        auctions.append(settings.fit(problem).mechanism)
        needs = needs - coverage * (auctions[-1](bids).allocation * bids > 0)[..., 0]
    return SequentialSale(layout.coverage, owners, auctions)


def _mean_and_error(draws: Floats) -> tuple[Floats, Floats]:
    """Draws that all agree prove nothing exact, so the error is at least what one more draw could change."""
    error = draws.std(axis=0, ddof=1) / np.sqrt(len(draws))
    return draws[0] + (draws - draws[0]).mean(axis=0), np.maximum(error, np.abs(draws).max() / len(draws))


def _figures(name: str, sale: Sale, outcome: SaleOutcome, waiting: Waiting | None, exact: bool = False) -> SaleFigures:
    """`exact` says that the first round's prices stand for its exact revenue."""
    revenues, errors = _mean_and_error(outcome.prices)
    errors[sale.coverage == 0] = 0
    if exact:
        errors[sale.order[0]] = 0
    totals = _mean_and_error(np.column_stack([outcome.prices.sum(axis=1), outcome.values.sum(axis=1)]))
    (revenue, welfare), (revenue_se, welfare_se) = (part.tolist() for part in totals)
    if not errors.any():
        revenue_se = 0.0
    return SaleFigures(name, sale, revenues, errors, revenue, revenue_se, welfare, welfare_se, waiting)


def _waiting(sale: SequentialSale, needs: Floats) -> Waiting | None:
    """The plan is chosen on one half of the sample and measured on the other, so that noise cannot flatter it."""
    if (last := len(sale.order) - 1) == 0:
        return None
    needs, bidders = needs[: max(512, len(needs) // 2)], sale.owners.needs.bidders
    kinds = sorted(sale.owners.needs.distinct_bidders, key=lambda kind: -kind.marginals[0].mean)[:_WAITING_OWNERS]
    waits = np.unique(np.linspace(1, last, _WAITS).round().astype(int)).tolist()
    plans = [(bidders.index(kind), rounds) for kind in kinds for rounds in waits]
    honest = sale.clear(needs)
    utilities, gains = honest.values - honest.payments, []
    for owner, rounds in plans:
        outcome = sale.clear(needs, owner, rounds)
        gains.append(outcome.values[:, owner] - outcome.payments[:, owner] - utilities[:, owner])
    best = int(np.argmax([gain[::2].mean() for gain in gains]))
    (owner, rounds), (gain, error) = plans[best], _mean_and_error(gains[best][1::2])
    worst = max(0.0, float(np.max(gains)))
    return Waiting(owner, rounds, float(gain), float(error), float(utilities[:, owner].mean()), worst)
