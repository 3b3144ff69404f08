"""Keeping observations back from training, and judging a mechanism on them."""

from dataclasses import replace

import numpy as np

from mechopt.formulations.arrays import Ints
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.sampling import Sampler
from mechopt.formulations.mechanisms.base import Mechanism
from mechopt.formulations.priors.building import Prior
from mechopt.formulations.priors.finite import Finite
from mechopt.solvers.audit.audit import Auditor
from mechopt.solvers.audit.oracle import Oracle
from mechopt.solvers.audit.tally import Takings, net_revenue, net_welfare

_RESAMPLES = 40


def split(problem: Auction, share: float, rng: np.random.Generator) -> tuple[Auction, Auction]:
    """The problem on most of each sample, and on the other `share` of it."""
    held: dict[Prior, Prior] = {}

    def kept(prior: Prior) -> Prior:
        if not isinstance(prior, Finite) or not prior.observations:
            return prior
        counts = np.rint(prior.probabilities * prior.observations).astype(np.int64)
        out = rng.multivariate_hypergeometric(counts, max(2, round(share * prior.observations)))
        held[prior] = _from_counts(prior, out)
        return _from_counts(prior, counts - out)

    training = problem.with_priors(kept)
    return training, problem.with_priors(lambda prior: held.get(prior, prior))


def held_out_takings(held_out: Auction, mechanism: Mechanism, seed: int) -> Takings:
    """Revenue and welfare on unseen observations. The errors are a bootstrap over those observations."""
    rng = np.random.default_rng([seed, 1])

    def resampled(prior: Prior) -> Prior:
        if not isinstance(prior, Finite) or not prior.observations:
            return prior
        return _from_counts(prior, rng.multinomial(prior.observations, prior.probabilities))

    count = 1 << int(np.clip(np.log2(2e5 / np.prod(held_out.shape)), 6, 14))
    figures = []
    for _ in range(_RESAMPLES):
        sample = Sampler(held_out.with_priors(resampled)).even(count, rng)
        outcome = Oracle(held_out, mechanism)(sample)
        figures.append([sample.weights @ net(held_out, sample, outcome) for net in (net_revenue, net_welfare)])
    revenue_se, welfare_se = np.std(figures, axis=0, ddof=1).tolist()
    takings = Auditor(seed=seed).takings(held_out, mechanism)
    return replace(takings, revenue_se=revenue_se, welfare_se=welfare_se, exact=False)


def _from_counts(prior: Finite, counts: Ints) -> Finite:
    return Finite(prior.support[counts > 0], weights=counts[counts > 0], observations=int(counts.sum()))
