"""Finding a good dual field. Whatever the parameters, the field is valid; tuning only makes its ceiling low."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mechopt.formulations.auction.sampling import sobol
from mechopt.solvers.bounds.certify import best_surplus
from mechopt.solvers.bounds.envelope import Envelope
from mechopt.solvers.bounds.field import Field, virtual_gains
from mechopt.solvers.bounds.layout import Layout, Points
from mechopt.solvers.training import Schedule, Workbench, soft_choice

_SWIRLS, _HIDDEN = 10, 48
_POOLED_BIDS = 8e6


class _Network:
    """Three layers, with a bias for each kind in the first."""

    def __init__(self, bench: Workbench, kinds: tuple[int, ...], inputs: int, outputs: int, gain: float) -> None:
        self.first, self.shared = (
            bench.random(inputs, _HIDDEN, scale=1.5 / inputs**0.5),
            bench.random(_HIDDEN, scale=0.7),
        )
        self.own = bench.random(*kinds, 1, _HIDDEN, scale=0.0)
        self.second, self.bias = bench.random(_HIDDEN, _HIDDEN, scale=_HIDDEN**-0.5), bench.random(_HIDDEN, scale=0.3)
        self.last = bench.random(_HIDDEN, outputs, scale=gain / _HIDDEN**0.5)

    def parameters(self) -> list[Tensor]:
        return list(vars(self).values())

    def __call__(self, inputs: Tensor) -> Tensor:
        silu = torch.nn.functional.silu
        return silu(silu(inputs @ self.first + (self.shared + self.own)) @ self.second + self.bias) @ self.last


class _Cascade:
    """A network splits each cell's throughput among its lower faces. Cells are taken in order of depth."""

    def __init__(self, layout: Layout, bench: Workbench) -> None:
        counts, symbols = layout.symbol_counts, int(layout.first_symbol[-1])
        depth = layout.cells.sum(1)
        order, self.sizes = np.argsort(depth, kind="stable"), np.bincount(depth).tolist()
        rank = np.argsort(order)
        within_layer = rank - np.cumsum([0, *self.sizes])[depth]
        above = layout.above[order]
        self.sources = bench.indices(np.where(above < 0, 0, within_layer[above] * symbols + np.arange(symbols) - 1))
        self.receiving = bench.tensor((above >= 0) * counts[order] / layout.widths[:, None])
        self.counts, self.widths, self.rank = (
            bench.tensor(counts[order]),
            bench.tensor(layout.widths),
            bench.indices(rank),
        )

        levels = np.array(layout.index.type_counts)
        heights = np.concatenate([np.linspace(1, -1, count) for count in levels])
        members = np.repeat(np.eye(len(levels)), levels, axis=0)
        moments = members[:, :, None] * np.polynomial.chebyshev.chebvander(heights, 6)[:, None, 1:]
        features = counts[order] @ moments.reshape(symbols, -1)
        self.features = bench.tensor((features - features.mean(0)) / (features.std(0) + 1e-9))
        self.network = _Network(bench, (len(layout.axes),), features.shape[1], symbols, 0.05)
        # Flow starts mostly along the highest values, and hardly leaves through the floor.
        self.start = bench.tensor(2 * heights - 3 * np.isin(np.arange(symbols) + 1, layout.first_symbol))

    def outflow(self) -> Tensor:
        odds = (self.network(self.features) + self.start).clamp(-25, 25).exp()
        # The factor keeps rounding from making a cell send more than it holds.
        shares = odds * (self.widths[:, None] * (1 - 2e-6)) / (odds * self.counts).sum(2, keepdim=True)
        layers = [shares[:, :1]]
        pieces = (torch.split(part, self.sizes, -2) for part in (shares, self.receiving, self.sources))
        for share, receiving, sources in list(zip(*pieces, strict=True))[1:]:
            inflow = layers[-1].flatten(1).index_select(1, sources.flatten()).view_as(share)
            layers.append(share * (1 + (inflow * receiving).sum(2, keepdim=True)))
        return torch.cat(layers, 1).index_select(1, self.rank)


class _Swirls:
    """A network of (tail, rivals' level) gives the tables a, b and log g."""

    def __init__(self, layout: Layout, bench: Workbench) -> None:
        bidder_kinds, item_kinds, levels, segments = layout.swirl_shape
        self.shape = (bidder_kinds, item_kinds, levels, segments + 1, 3, _SWIRLS)
        used = (layout.segment_widths > 0).sum(2)[..., None, None]
        node = np.minimum(np.arange(segments + 1) / used, 1)
        along, rivals = np.broadcast_arrays(2 * node - 1, np.linspace(-1, 1, levels)[:, None] * (levels > 1))
        waves = [
            np.sin(k * np.pi / 2 * x + phase) for x in (along, rivals) for k in (1, 2, 4) for phase in (0, np.pi / 2)
        ]
        self.features = bench.tensor(
            np.stack([2 * along, 2 * rivals, *waves], -1).reshape(bidder_kinds, item_kinds, -1, 14)
        )
        self.network = _Network(bench, (bidder_kinds, item_kinds), 14, 3 * _SWIRLS, 1.0)
        tails = np.pad(layout.segment_widths.cumsum(2), ((0, 0), (0, 0), (1, 0)))[:, :, None]
        # In the top tail a flow must shrink as s does, or the inverse density blows it up.
        window = np.minimum(np.minimum(tails, 1 - tails) * 4, 1) * (node < 1)
        self.window = bench.tensor(window[..., None] * 0.3 / layout.problem.items**0.5)
        self.gain = bench.parameter(np.full(_SWIRLS, 0.05))
        self.reach = 0.6 / max(1, layout.problem.items - 2) ** 0.5

    def parameters(self) -> list[Tensor]:
        return [*self.network.parameters(), self.gain]

    def tables(self) -> tuple[Tensor, Tensor, Tensor]:
        a, b, g = self.network(self.features).view(self.shape).unbind(4)
        return a * self.window * self.gain, b * self.window, 3 * torch.tanh(g * self.reach / 3)


def tune(layout: Layout, bench: Workbench, samples: int) -> Field:
    """`samples` is how many the certificate will draw, which sets how much a large swirl costs in margin."""
    problem = layout.problem
    bids = len(problem.bidders) * problem.items
    count = 1 << int(np.clip(np.log2(_POOLED_BIDS * min(bench.effort, 4) / bids), 8, 20))
    tails, weights = Envelope(layout, None).draw(sobol(bids + 1, count, bench.rng))
    pool = layout.points(tails, bench.device)
    data = [bench.tensor(weights), *pool.tensors()]
    cascade, swirls = _Cascade(layout, bench), _Swirls(layout, bench)

    def ceiling(temperature: float, points: Points, flow: Tensor, weights: Tensor) -> Tensor:
        gains = virtual_gains(points, flow)
        if problem.unit_demand:
            return (best_surplus(problem, gains) * weights).mean()
        _, best = soft_choice(torch.nn.functional.pad(gains, (0, 0, 0, 0, 0, 1)), temperature, 0)
        return (best.sum(0) * weights).mean()

    def schedule(steps: float, bids_per_batch: int, rate: float, *, paired: bool) -> Schedule:
        sized = Schedule.sized(
            steps, bids, bids_per_batch, rate, (0.03, 0.004), 1 << (12 if problem.unit_demand else 14)
        )
        return replace(sized, paired=paired)

    with torch.no_grad():
        field = Field(layout, cascade.outflow(), *(table * 0 for table in swirls.tables()))

    def with_cascade(temperature: float, weights: Tensor, *parts: Tensor) -> Tensor:
        points, flowing = Points(*parts), replace(field, outflow=cascade.outflow())
        return -ceiling(temperature, flowing.ironed(points), flowing.cascade(points), weights)

    label, first = "Tuning the dual field", schedule(250, 1 << 17, 0.02, paired=False)
    bench.maximise(label, cascade.network.parameters(), with_cascade, data, first, share_of_time=0.3)
    with torch.no_grad():
        field = replace(field, outflow=cascade.outflow())
        data = [field.cascade(pool), data[0], *field.ironed(pool).tensors()]

    def with_swirls(temperature: float, settled: Tensor, weights: Tensor, *parts: Tensor) -> Tensor:
        points, swirling = Points(*parts), Field(layout, field.outflow, *swirls.tables())
        margin = swirling.swirl_limits().amax() * problem.items * 10 / samples
        return -ceiling(temperature, points, settled + swirling.swirls(points), weights) - margin

    if problem.items == 1:
        return field
    # Each kind of bidder and item has tables of its own, which makes a step slower.
    steps = int(2000 / (1 + np.prod(layout.swirl_shape) / 8000))
    bench.maximise(label, swirls.parameters(), with_swirls, data, schedule(steps, 1 << 14, 0.012, paired=True))
    with torch.no_grad():
        return Field(layout, field.outflow, *swirls.tables())
