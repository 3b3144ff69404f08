"""Scoring, selecting and paying nodes: Algorithms 1 and 2 of Li et al. (2023), on any number of rounds at once."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from mechopt.formulations.arrays import LARGEST_AMOUNT, Bools, Floats, Ints
from mechopt.formulations.errors import InputError
from mechopt.formulations.federated.checks import require_type
from mechopt.formulations.federated.scoring import Scoring
from mechopt.formulations.federated.wage import WageGame

# A node's outcome is the first of these that applies.
OUTCOMES = ("no report", "low quality", "barred", "offer too low", "wage above value", "hired")

# In typical rounds' credit. A node that then reports typical losses is back in the third round.
_DEEPEST_DEBT = 3
_REMEMBERED = 9


@dataclass(frozen=True)
class Scores:
    """Every array is (rounds, nodes). `sizes` is 0 where there is no usable report, and `codes` indexes `OUTCOMES`.

    `quality` is (14), `reputation` (17) and `metric` (18), or 0 in a round where no node has positive quality.
    """

    sizes: Floats
    quality: Floats
    belief: Floats
    uncertainty: Floats
    reputation: Floats
    metric: Floats
    codes: Ints
    pay: Floats

    @staticmethod
    def blank(rounds: int, nodes: int) -> "Scores":
        """Room to `fill`, which takes half the memory of joining the parts afterwards."""
        kinds: dict[str, Any] = {field.name: float for field in fields(Scores)} | {"codes": np.int8}
        return Scores(**{name: np.empty((rounds, nodes), kind) for name, kind in kinds.items()})

    def fill(self, start: int, part: "Scores") -> None:
        for name, array in vars(part).items():
            getattr(self, name)[start : start + len(array)] = array

    def first(self, rounds: int) -> "Scores":
        return Scores(**{name: array[:rounds] for name, array in vars(self).items()})

    @property
    def hired(self) -> Bools:
        return np.asarray(self.codes == OUTCOMES.index("hired"))

    @property
    def opinion(self) -> Floats:
        """Belief, disbelief and uncertainty, along a last axis."""
        return np.stack([self.belief, (1 - self.uncertainty - self.belief).clip(0), self.uncertainty], axis=-1)

    def shares(self, values: Floats) -> Floats:
        """The hired nodes' `values` as shares of their sum in each round, and 0 for the others."""
        counted = np.where(self.hired, values, 0.0)
        return _ratio(counted, counted.sum(-1, keepdims=True))


def require_contract(scoring: Scoring, terms: WageGame | None) -> None:
    require_type("scoring", scoring, Scoring)
    if terms is not None:
        require_type("terms", terms, WageGame)
        if terms.contribution:
            raise InputError("terms: each node's contribution comes from its scores, so leave that key out")


class Scorer:
    """A platform's memory of its nodes, by position. Without `terms` it selects, and pays nothing."""

    def __init__(self, scoring: Scoring, terms: WageGame | None = None) -> None:
        self._scoring, self._terms = scoring, terms
        self._memory = np.zeros((_REMEMBERED, 0))

    def score(self, losses: Floats, sizes: Floats | Ints) -> Scores:
        """The next rounds, from arrays of (rounds, nodes). New nodes come after the old ones."""
        rule = self._scoring
        memory = np.zeros((_REMEMBERED, losses.shape[1]))
        memory[: len(self._memory), : self._memory.shape[1]] = self._memory
        faded, counts, failed = memory[:4], memory[4:6], memory[6]
        known = np.logical_or.accumulate(sizes > 0) | (faded[0] > 0)
        reported = (sizes > 0) & (np.abs(losses) <= LARGEST_AMOUNT)
        held = np.where(reported, sizes, 0.0)
        margins, headroom = rule.margins(np.where(reported, losses, np.nan))
        latest = margins * held
        asked = sizes > 0 if rule.sampled else known
        last_sizes = _carried_forward(memory[7], sizes)
        last_headroom = _carried_forward(memory[8], np.broadcast_to(headroom, held.shape))
        typical_credit = last_sizes * last_headroom
        # Silence must not be a way to hide a bad loss. A round in which nobody reports has no bar to miss.
        latest[asked & ~reported & (headroom > 0)] = -np.inf

        events = np.stack([latest > 0, asked & (latest <= 0)], axis=1).astype(float)
        if rule.counts == "cumulative":
            events = counts + events.cumsum(0)
        credit, blame = rule.positive_weight * events[:, 0], (1 - rule.positive_weight) * events[:, 1]
        beliefs = rule.packet_success * _ratio(credit, credit + blame)
        sums = np.stack([known, latest, 2 * latest.clip(min=0), beliefs], axis=1)
        _accumulate(sums, faded, rule, typical_credit)
        weight, total, swing, trust = sums.swapaxes(0, 1)

        # Good and bad rounds that cancel exactly leave a rounding error, whose sign means nothing.
        quality = _ratio(np.where(np.abs(total) > 1e-13 * swing, total, 0.0), weight)
        belief, uncertainty = _ratio(trust, weight), 1 - rule.packet_success * known
        reputation = belief + rule.base_rate * uncertainty
        metric = _ratio(quality, _best(quality)) * _ratio(reputation, _best(reputation * known))
        failures = np.logical_or.accumulate(np.vstack([failed > 0, known & (quality <= 0)]))
        self._memory = np.vstack([sums[-1], events[-1], failures[-1], last_sizes[-1], last_headroom[-1]])

        faults = [~reported, quality <= 0, failures[:-1] & rule.permanent]
        wage: Floats | float = 0.0
        if self._terms is not None:
            quote = self._terms.quote(held, metric.clip(0))
            if self._terms.offer is None:
                quote = quote.capped()
            faults, wage = [*faults, ~quote.accepted, ~quote.affordable], quote.wage
        codes = np.full(held.shape, OUTCOMES.index("hired"), np.int8)
        for code, fault in reversed(list(enumerate(faults))):
            codes[fault] = code
        pay = np.where(codes == OUTCOMES.index("hired"), wage, 0.0)
        return Scores(held, quality, belief, uncertainty, reputation, metric, codes, pay)


def _carried_forward(before: Floats, values: Floats | Ints) -> Floats:
    """(1 + rounds, nodes): `before`, and then each node's latest positive value."""
    table: Floats = np.vstack([before, values], dtype=float)
    if values.all():
        return table
    rounds = np.where(table > 0, np.arange(len(table))[:, None], 0)
    return np.take_along_axis(table, np.maximum.accumulate(rounds), axis=0)


def _accumulate(sums: Floats, faded: Floats, rule: Scoring, typical_credit: Floats) -> None:
    """Add the faded past to each round of `sums`, whose second row is quality and third its scale.

    Under the tolerant bar a debt is bounded, and is owed in typical rounds' credit. So neither the height of a spike
    nor a later fall in everyone's losses prolongs it.
    """
    floors = -_DEEPEST_DEBT * typical_credit[1:]
    debt_fades = rule.fade * _ratio(typical_credit[1:], typical_credit[:-1])
    for row, floor, debt_fade in zip(sums, floors, debt_fades, strict=True):
        past = rule.fade * faded
        if not rule.strict:
            in_debt = faded[1] < 0
            np.multiply(faded[1], debt_fade, out=past[1], where=in_debt)
            past[2, in_debt] = 0  # Credit that was wiped out leaves no rounding error.
        row += past
        if not rule.strict:
            np.maximum(row[1], floor, out=row[1])
        faded = row


def _best(values: Floats) -> Floats:
    return np.asarray(values.max(1, keepdims=True, initial=0))


def _ratio(part: Floats, whole: Floats) -> Floats:
    """0 where the whole is."""
    return part / np.where(whole > 0, whole, np.inf)
