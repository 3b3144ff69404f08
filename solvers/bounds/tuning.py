"""Finding a good dual field. Whatever the parameters, the field is valid; tuning only makes its ceiling low."""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import gammaln
from torch import Tensor

from mechopt.formulations.arrays import chunks
from mechopt.formulations.auction.sampling import sobol
from mechopt.solvers.bounds.certify import best_surplus
from mechopt.solvers.bounds.envelope import Envelope
from mechopt.solvers.bounds.field import Field, virtual_gains
from mechopt.solvers.bounds.layout import CONTEXT, Layout, Points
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
        if layout.problem.unit_demand:
            best = np.where(counts[order] > 0, heights, -1.0).max(1)
            features = np.column_stack([features, np.polynomial.chebyshev.chebvander(best, 6)[:, 1:]])
        self.features = bench.tensor((features - features.mean(0)) / (features.std(0) + 1e-9))
        self.network = _Network(bench, (layout.cascades, len(layout.axes)), features.shape[1], symbols + 1, 0.05)
        # Flow starts mostly along the highest values, and hardly leaves through the floor.
        floors = np.isin(np.arange(symbols) + 1 + layout.closes, layout.first_symbol)
        self.start, self.is_open = bench.tensor(2 * heights - 3 * floors), bench.tensor(~layout.closed_symbols)
        # Each further cascade starts by taxing more of the highest types.
        tallies = counts[order] * ~layout.closed_symbols
        self.shut = bench.tensor(~tallies.any(1, keepdims=True))
        wealth = (tallies * np.exp(4 * heights * layout.problem.unit_demand) * (1 + heights)).sum(1)
        masses = np.exp(counts[order] @ np.log(layout.widths[0]) - gammaln(counts[order] + 1).sum(1))
        richer = np.empty(len(masses))
        richer[np.argsort(-wealth)] = np.cumsum(masses[np.argsort(-wealth)]) / masses.sum()
        taxed = np.linspace(0.3, 1.0, layout.cascades)[:, None, None]
        self.tax_start = bench.tensor(np.clip(20 * (taxed - richer), -4, 1.2))
        self.taxing = bench.tensor(np.arange(layout.cascades) > 0)[:, None, None]
        self.mixer = _Network(bench, (len(layout.bidder_kind),), CONTEXT, layout.cascades, 0.05)
        self.levels = bench.tensor(np.linspace(2, -0.5, layout.cascades))

    def mix(self, context: Tensor) -> Tensor:
        """The lower the budget, the later the cascade that it starts with."""
        start = -2 * (context[..., :1].clamp_min(self.levels[-1]) - self.levels) ** 2
        return self.mixer(context) + start

    def flows(self) -> tuple[Tensor, Tensor]:
        """The outflow and the taxes."""
        logits = self.network(self.features)
        odds = (logits[..., :-1] + self.start).clamp(-25, 25).exp() * self.is_open
        taxes = (logits[..., -1] + self.tax_start).clamp(-25, 12).sigmoid() * self.taxing
        # The factor keeps rounding from making a cell send more than it holds.
        shares = odds * (self.widths[:, None] * (1 - 2e-6)) / ((odds * self.counts).sum(-1, keepdim=True) + self.shut)
        layers: list[Tensor] = []
        parts = (shares, 1 - taxes[..., None], self.receiving, self.sources)
        for share, held, receiving, sources in zip(*(torch.split(part, self.sizes, -2) for part in parts), strict=True):
            if layers:
                inflow = layers[-1].flatten(2).index_select(2, sources.flatten()).view_as(share)
                held = held + (inflow * receiving).sum(-1, keepdim=True)
            layers.append(share * held)
        return torch.cat(layers, 2).index_select(2, self.rank), taxes.index_select(2, self.rank)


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
        window = window * (np.arange(levels) < layout.rivals.levels)[:, None]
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
    uniforms = sobol(bids + 1 + layout.sampler.trait_dimensions, count, bench.rng)
    tails, weights = Envelope(layout, None).draw(uniforms[: bids + 1])
    pool = layout.points(tails, uniforms[bids + 1 :], bench.device)
    data = [bench.tensor(weights), *pool.tensors()]
    cascade, swirls = _Cascade(layout, bench), _Swirls(layout, bench)

    def ceiling(temperature: float, points: Points, flow: Tensor, rebate: Tensor, weights: Tensor) -> Tensor:
        gains = virtual_gains(points, flow)
        if problem.unit_demand:
            return ((best_surplus(problem, gains, points) + rebate) * weights).mean()
        _, best = soft_choice(torch.nn.functional.pad(gains, (0, 0, 0, 0, 0, 1)), temperature, 0)
        return ((best.sum(0) + rebate) * weights).mean()

    def schedule(steps: float, bids_per_batch: int, rate: float, *, paired: bool) -> Schedule:
        sized = Schedule.sized(
            steps, bids, bids_per_batch, rate, (0.03, 0.004), 1 << (12 if problem.unit_demand else 14)
        )
        return replace(sized, paired=paired)

    with torch.no_grad():
        field = Field(layout, *cascade.flows(), cascade.mix, *(table * 0 for table in swirls.tables()))

    def with_cascade(temperature: float, weights: Tensor, *parts: Tensor) -> Tensor:
        outflow, taxes = cascade.flows()
        points, flow, _, rebate = replace(field, outflow=outflow, taxes=taxes).cascaded(Points(*parts))
        return -ceiling(temperature, points, flow, rebate, weights)

    label, first = (
        "Tuning the dual field",
        schedule(250 if layout.cascades == 1 else 300, 1 << 17, 0.02, paired=False),
    )
    tuned = [*cascade.network.parameters(), *cascade.mixer.parameters()]
    bench.maximise(label, tuned, with_cascade, data, first, share_of_time=0.3 if problem.items > 1 else 1.0)
    with torch.no_grad():
        outflow, taxes = cascade.flows()
        field = replace(field, outflow=outflow, taxes=taxes)
        settled = [field.cascaded(Points(*(part[..., rows] for part in data[1:]))) for rows in chunks(count, bids)]
        gains, flow, gate, rebate = (
            torch.cat(parts, -1) for parts in zip(*((p.gains, *rest) for p, *rest in settled), strict=True)
        )
        data = [flow, gate, rebate, data[0], *replace(pool, gains=gains).tensors()]

    def with_swirls(
        temperature: float, flow: Tensor, gate: Tensor, rebate: Tensor, weights: Tensor, *parts: Tensor
    ) -> Tensor:
        points, swirling = Points(*parts), Field(layout, outflow, taxes, cascade.mix, *swirls.tables())
        margin = swirling.swirl_limits().amax() * problem.items * 10 / samples
        return -ceiling(temperature, points, flow + gate * swirling.swirls(points), rebate, weights) - margin

    if problem.items == 1:
        return field
    # Each kind of bidder and item has tables of its own, which makes a step slower.
    steps = int(2000 / (1 + np.prod(layout.swirl_shape) / 8000))
    bench.maximise(label, swirls.parameters(), with_swirls, data, schedule(steps, 1 << 14, 0.012, paired=True))
    with torch.no_grad():
        return Field(layout, outflow, taxes, cascade.mix, *swirls.tables())
