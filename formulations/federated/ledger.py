"""Scoring, selecting and paying nodes round by round: Algorithms 1 and 2 of Li et al. (2023)."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mechopt.formulations.arrays import LARGEST_AMOUNT, Bools, Floats, Ints, amounts
from mechopt.formulations.errors import InputError
from mechopt.formulations.federated.checks import require_type
from mechopt.formulations.federated.scoring import Scoring
from mechopt.formulations.federated.wage import WageGame

OUTCOMES = ("no report", "low quality", "barred", "offer too low", "wage above value", "hired")

_HISTORY = np.dtype(
    [(name, float) for name in ("weight", "quality", "swing", "belief", "positive", "negative")] + [("barred", bool)]
)


@dataclass(frozen=True)
class Decision:
    """One round. Every array has an entry for each of `nodes`.

    `quality` is (14), `opinion` the belief, disbelief and uncertainty of (17), and `metric` is (18), or 0 where no
    node has positive quality. `sizes` is 0 for a node with no usable report, and `codes` indexes `OUTCOMES`.
    """

    nodes: tuple[Hashable, ...]
    sizes: Floats
    quality: Floats
    opinion: Floats
    reputation: Floats
    metric: Floats
    codes: Ints
    pay: Floats

    @property
    def hired(self) -> Bools:
        return np.asarray(self.codes == OUTCOMES.index("hired"))

    @property
    def outcomes(self) -> list[str]:
        return [OUTCOMES[code] for code in self.codes]

    @property
    def weights(self) -> dict[Hashable, float]:
        """The hired nodes' shares in the average (4). If it is empty, keep the model as it was."""
        return self._normalised(self.sizes)

    @property
    def contributions(self) -> dict[Hashable, float]:
        """The hired nodes' metrics as shares of their sum, which Algorithm 1 returns."""
        return self._normalised(self.metric)

    def _normalised(self, values: Floats) -> dict[Hashable, float]:
        total = values[hired := np.flatnonzero(self.hired)].sum() or 1.0
        return {self.nodes[position]: float(values[position] / total) for position in hired}


class Ledger:
    """A platform's memory of its nodes. Call `record` once a round, from any training loop.

    Without `terms` it selects and pays nothing. With them, each node's metric stands for the game's contribution.
    """

    def __init__(self, scoring: Scoring | None = None, terms: WageGame | None = None) -> None:
        self.scoring, self.terms = Scoring() if scoring is None else scoring, terms
        require_type("scoring", self.scoring, Scoring)
        if terms is not None:
            require_type("terms", terms, WageGame)
        self._positions: dict[Hashable, int] = {}
        self._history = np.zeros(0, _HISTORY)

    def record(self, losses: Mapping[Any, Any] | Iterable[Any], sizes: Mapping[Any, Any] | Iterable[Any]) -> Decision:
        """Score a round from each node's training loss and number of samples, given by name or by position.

        A node's history starts when it first has data. From then on a round with no data, no entry or no finite loss
        has quality 0, as a late update has in (13), and the node is not hired in it.
        """
        by_node, held = _by_node("losses", losses), _by_node("sizes", sizes)
        named = hasattr(losses, "items") and hasattr(sizes, "items")
        if unsized := [node for node in by_node if node not in held]:
            raise InputError(f"node {unsized[0]!r} has a loss and no size")
        if not named and len(by_node) != len(held):
            raise InputError(f"there are {len(by_node)} losses and {len(held)} sizes")
        counts = amounts("sizes", [held[node] for node in by_node])
        positions = [self._positions.setdefault(node, len(self._positions)) for node in by_node]
        loss, size = np.zeros((2, len(self._positions)))
        loss[positions], size[positions] = list(by_node.values()), counts
        self._history = np.concatenate([self._history, np.zeros(len(size) - len(self._history), _HISTORY)])
        known = (self._history["weight"] > 0) | (size > 0)
        size[~(np.abs(loss) <= LARGEST_AMOUNT)] = 0
        quality = np.zeros(len(size))
        quality[size > 0] = self.scoring.margins(loss[size > 0]) * size[size > 0]
        self._history[known] = self._updated(self._history[known], quality[known])
        return self._decide(size, known)

    def _updated(self, past: Any, quality: Floats) -> Any:
        rule, good = self.scoring, quality > 0
        kept = rule.counts == "cumulative"
        past["positive"], past["negative"] = kept * past["positive"] + good, kept * past["negative"] + ~good
        credit, blame = rule.positive_weight * past["positive"], (1 - rule.positive_weight) * past["negative"]
        belief = rule.packet_success * credit / (credit + blame)
        for name, latest in (("weight", 1.0), ("quality", quality), ("swing", np.abs(quality)), ("belief", belief)):
            past[name] = rule.fade * past[name] + latest
        return past

    def _decide(self, size: Floats, known: Bools) -> Decision:
        rule, history = self.scoring, self._history
        weight = np.where(known, history["weight"], 1.0)
        # Good and bad rounds that cancel exactly leave a rounding error, whose sign means nothing.
        quality = np.where(np.abs(history["quality"]) > 1e-13 * history["swing"], history["quality"], 0.0) / weight
        belief, uncertainty = history["belief"] / weight, 1 - rule.packet_success * known
        reputation = belief + rule.base_rate * uncertainty
        metric = np.zeros(len(size))
        if (quality > 0).any():
            metric = quality / quality.max() * reputation / (reputation[known].max() or 1.0)
        offered = affordable = np.ones_like(known)
        wage = np.zeros_like(size)
        if self.terms is not None:
            quote = self.terms.quote(size, metric.clip(0))
            offered, affordable, wage = quote.accepted, quote.affordable, quote.wage
        hurdles = np.array([size > 0, quality > 0, ~history["barred"], offered, affordable, np.zeros(len(size), bool)])
        codes = hurdles.argmin(0).astype(np.int8)
        history["barred"] |= rule.permanent & known & (quality <= 0)
        opinion = np.stack([belief, (1 - uncertainty - belief).clip(0), uncertainty], axis=1)
        pay = np.where(codes == OUTCOMES.index("hired"), wage, 0.0)
        return Decision(tuple(self._positions), size, quality, opinion, reputation, metric, codes, pay)


def _by_node(name: str, entries: Any) -> dict[Hashable, float]:
    if isinstance(entries, np.ndarray) and entries.ndim == 1 and entries.dtype.kind in "iuf":
        return dict(enumerate(entries.tolist()))
    try:
        entries = entries.tolist() if hasattr(entries, "ndim") and not hasattr(entries, "items") else entries
        pairs = list(entries.items() if hasattr(entries, "items") else enumerate(entries))
        numbers = {node: _number(entry) for node, entry in pairs}
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise InputError(f"{name} must hold one number for each node, in a list or a dict") from None
    if len(numbers) < len(pairs):
        raise InputError(f"{name} names a node twice")
    return numbers


def _number(entry: Any) -> float:
    """`item` takes a torch loss out of its graph and off its device."""
    return np.nan if entry is None else float(entry.item() if hasattr(entry, "item") else entry)
