"""Drawing profiles so that a sampled ceiling is a bounded variable, however heavy the prior's tail."""

import numpy as np

from mechopt.formulations.arrays import Floats
from mechopt.formulations.auction.sampling import Tilt
from mechopt.solvers.bounds.field import MOST_IRONING
from mechopt.solvers.bounds.layout import Layout


class Envelope:
    """Heights that no virtual value can pass, given how large the swirls get (`Field.swirl_limits`).

    `limit` is then the most that a weighted sample of the virtual surplus can be, in the layout's unit.
    """

    def __init__(self, layout: Layout, swirl_limits: Floats | None) -> None:
        self.shape = layout.problem.shape
        tables = {}
        for kind, axes in enumerate(layout.axes):
            for lot, nodes in enumerate(layout.nodes[kind]):
                axis = axes[layout.item_kind.index(lot)]
                heights = axis.highs + MOST_IRONING * axis.ironing[1:] / axis.masses
                if swirl_limits is not None:
                    limits = swirl_limits[kind, lot, : len(nodes)]
                    at_edges = np.interp(axis.edges, nodes, limits)
                    largest = np.maximum(at_edges[1:], at_edges[:-1])
                    np.maximum.at(largest, axis.bins(nodes[1:-1]) + np.zeros(len(nodes) - 2, int), limits[1:-1])
                    heights = heights + axis.down * largest
                tables[kind, lot] = axis.edges[::-1], heights[::-1] / layout.unit
        coordinates = [tables[kind, lot] for kind in layout.bidder_kind for lot in layout.item_kind]
        tilt = Tilt(*zip(*coordinates, strict=True))
        plain_limit = float(np.reshape([heights.max() for _, heights in coordinates], self.shape).max(0).sum())
        self._tilt = tilt if 8 * tilt.total < plain_limit else None
        self.limit = plain_limit if self._tilt is None else 2 * tilt.total

    def draw(self, uniforms: Floats) -> tuple[Floats, Floats]:
        """Tails (bidders, items, profiles) and their weights, from uniforms (bidders * items + 1, profiles)."""
        tails, weights = (
            (uniforms[:-1], np.ones(uniforms.shape[1])) if self._tilt is None else self._tilt.apply(uniforms)
        )
        return tails.reshape(*self.shape, -1), weights
