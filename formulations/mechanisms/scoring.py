"""Auctions in which the highest score wins: second price, Myerson's auction and MyersonNet."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mechopt.formulations.arrays import Bools, Floats, Ints
from mechopt.formulations.mechanisms.base import Mechanism

IDENTITY = np.zeros((2, 1))


@dataclass(frozen=True, eq=False, repr=False)
class ScoreAuction(Mechanism):
    """Each lot goes to its highest score of at least `floors[lot]`, at the least bid that would still have won.

    A lot is one item, or all of them if `bundled`. Bidder i's bid on a lot is scored by `curves[curve_of[i, lot]]`:
    a row of bids over a row of scores, both non-decreasing, joined by straight lines and continued with slope 1.
    A bid below the curve's start never wins, and ties go to the first bidder. Any such auction is truthful.
    """

    curves: tuple[Floats, ...]
    curve_of: Ints
    floors: Floats
    bundled: bool = False

    def clear(self, bids: Floats, budgets: Floats) -> tuple[Floats, Floats]:
        offers = bids.sum(2, keepdims=True) if self.bundled else bids
        offers = np.ascontiguousarray(offers.transpose(1, 2, 0))
        scores = np.empty(offers.shape)
        for position, curve in enumerate(self._curves):
            scored = self.curve_of == position
            scores[scored] = curve.score(offers[scored])

        # The floor bids last, so it loses ties.
        best, winner, offer = scores[0], np.zeros(scores.shape[1:], dtype=np.intp), offers[0]
        to_beat, strictly = np.full(best.shape, -np.inf), np.zeros(best.shape, dtype=bool)
        for bidder in range(1, self.bidders + 1):
            score = scores[bidder] if bidder < self.bidders else self.floors[:, None]
            leads = score > best
            strictly = leads | (strictly & (score <= to_beat))
            to_beat, best = np.maximum(to_beat, np.minimum(best, score)), np.maximum(best, score)
            winner = np.where(leads, bidder, winner)
            offer = np.where(leads, offers[bidder] if bidder < self.bidders else 0.0, offer)

        price = np.zeros(best.shape)
        curve_of_winner = np.vstack([self.curve_of, np.full(len(best), -1)])[winner, np.arange(len(best))[:, None]]
        for position, curve in enumerate(self._curves):
            sold = curve_of_winner == position
            price[sold] = curve.threshold(to_beat[sold], strictly[sold])
        won = winner == np.arange(self.bidders)[:, None, None]
        payments = (won * np.minimum(price, offer)).sum(1)
        return np.broadcast_to(won.transpose(2, 0, 1), bids.shape).astype(float), payments.T

    @cached_property
    def _curves(self) -> list["_Curve"]:
        return [_Curve(*knots) for knots in self.curves]


class _Curve:
    def __init__(self, bids: Floats, scores: Floats) -> None:
        self.bids, self.scores = bids, scores
        widths, rises = np.diff(bids), np.diff(scores)
        self.slopes = np.append(rises / np.where(widths > 0, widths, np.inf), 1.0)
        self.inverse_slopes = np.append(widths / np.where(rises > 0, rises, np.inf), 1.0)
        self.next_scores = np.append(scores[1:], np.inf)

    def score(self, bids: Floats) -> Floats:
        knot = np.searchsorted(self.bids, bids, side="right") - 1
        scores = np.minimum(self.scores[knot] + self.slopes[knot] * (bids - self.bids[knot]), self.next_scores[knot])
        return np.where(knot < 0, -np.inf, scores)

    def threshold(self, target: Floats, strictly: Bools) -> Floats:
        """The least bid whose score reaches `target`, or passes it where `strictly`."""
        knot = np.searchsorted(self.scores, np.where(strictly, np.nextafter(target, np.inf), target)) - 1
        inside: Floats = self.bids[knot] + self.inverse_slopes[knot] * (target - self.scores[knot])
        return np.where(knot < 0, self.bids[0], inside)


def step_curve(values: Floats, scores: Floats) -> Floats:
    """The curve that holds each score from its value up to the next, so that winners pay listed values."""
    return np.stack([np.repeat(values, 2)[1:], np.repeat(scores, 2)[:-1]])


def smooth_curve(values: Floats, scores: Floats) -> Floats:
    """As `step_curve`, with each step tilted about its middle as far as keeps the curve non-decreasing."""
    curve = step_curve(values, scores)
    if len(values) > 3:
        widths = np.diff(values)
        slopes = np.diff(scores[:-1]) / ((widths[1:] + widths[:-1]) / 2)
        tilt = np.minimum(slopes[1:], slopes[:-1]) * widths[1:-1] / 2
        curve[1, 2:-3:2] -= tilt
        curve[1, 3:-3:2] += tilt
        curve[1] = np.maximum.accumulate(curve[1])
    return curve
