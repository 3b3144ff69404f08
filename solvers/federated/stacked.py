"""Trains many nodes' copies of a built-in network at once. The arithmetic is that of a loop over nodes, reordered."""

from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from mechopt.formulations.arrays import Floats, chunks
from mechopt.formulations.federated.federation import Federation
from mechopt.solvers.federated.batches import Batches, require_time
from mechopt.solvers.federated.layers import Stacked, stack
from mechopt.solvers.federated.networks import Layout, Standardise, build_network
from mechopt.solvers.federated.products import linear
from mechopt.solvers.training import Workbench, to_numpy

T = TypeVar("T")
R = TypeVar("R")

# The numbers in one group of nodes' inputs: within a CPU's cache, or enough to fill a GPU.
_CPU_GROUP, _GPU_GROUP = 1 << 21, 1 << 27


class _Group(NamedTuple):
    nodes: slice
    losses: Tensor
    layers: list[Stacked]


class StackedTrainer:
    def __init__(self, problem: Federation, bench: Workbench) -> None:
        self._data, self._bench, self._layout = problem.data, bench, Layout(problem)
        self._network = build_network(problem, bench).requires_grad_(False)
        self.shared: list[Tensor] = list(self._network.parameters())
        self._features, self._test_features = (
            self._layout(torch.as_tensor(features, device=bench.device)).contiguous()
            for features in problem.data.standardised
        )
        self._group_size = _CPU_GROUP if bench.device.type == "cpu" else _GPU_GROUP
        self._groups: list[_Group] = []
        self._inputs = self._features[:0]

    def train(self, batches: Batches) -> Floats:
        if len(self._inputs) < batches.rows.size:  # Fresh memory in every round would cost more than filling it.
            self._inputs = self._features.new_empty(batches.rows.size, *self._layout.shape)
        groups = self._slices(len(batches.rows), batches.rows[0].size)
        self._groups = self._map(lambda nodes: self._train_group(nodes, batches[nodes]), groups)
        return to_numpy(torch.cat([group.losses for group in self._groups]))

    def average(self, weights: Floats) -> None:
        hired = [group for group in self._groups if weights[group.nodes].any()]
        parts = self._map(lambda group: self._changes(group, weights), hired)
        for parameter, *changes in zip(self.shared, *parts, strict=True):
            parameter += torch.stack(changes).sum(0)

    def test_scores(self) -> Tensor:
        parts = [self._test_features[rows] for rows in self._slices(len(self._test_features), 1)]
        return torch.cat(self._map(self._scores, parts))

    def model(self) -> nn.Module:
        centre, scale = map(self._bench.tensor, self._data.standardiser)
        return nn.Sequential(Standardise(centre, scale, self._layout), *self._network).requires_grad_().eval()

    def _scores(self, signal: Tensor) -> Tensor:
        require_time(self._bench.deadline)
        for layer in self._network:
            signal = linear(signal, layer.weight, layer.bias) if isinstance(layer, nn.Linear) else layer(signal)
        return signal

    def _slices(self, count: int, samples_each: int) -> list[slice]:
        """An even number of equal parts where there is work for two threads."""
        parts = len(list(chunks(count, samples_each * self._features[0].numel(), self._group_size)))
        if parts > 1:
            parts += parts % 2
        return list(chunks(count, 1, ceil(count / parts)))

    def _map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if len(items) < 2 or self._bench.device.type != "cpu":
            return list(map(work, items))
        half = len(items) // 2
        first, second = self._bench.both(lambda part: list(map(work, part)), items[:half], items[half:])
        return first + second

    def _train_group(self, nodes: slice, batches: Batches) -> _Group:
        require_time(self._bench.deadline)
        bench, (count, steps, size) = self._bench, batches.rows.shape
        rows, labels = bench.indices(batches.rows.ravel()), bench.indices(batches.labels[..., None])
        used = (np.arange(size) < batches.counts[:, None]) / batches.counts[:, None]
        shares, rates = bench.tensor(used), bench.tensor((used * batches.rates[:, None])[..., None])
        data = self._inputs[nodes.start * steps * size : nodes.stop * steps * size]
        data = torch.index_select(self._features, 0, rows, out=data).view(count, -1, *self._layout.shape)
        layers, losses = stack(self._network, data, steps), torch.zeros_like(shares)
        minus_one = torch.full_like(rates, -1)
        for signal, label in zip(torch.split(data, size, 1), labels.unbind(1), strict=True):
            require_time(bench.deadline)
            for layer in layers:
                signal = layer.forward(signal)
            logs = signal.log_softmax(2)
            losses -= logs.gather(2, label)[..., 0]
            gradient = logs.exp_().scatter_add_(2, label, minus_one).mul_(rates)
            for layer in reversed(layers):
                gradient = layer.backward(gradient, layer is not layers[0])
        return _Group(nodes, (losses * shares).sum(1) / steps, layers)

    def _changes(self, group: _Group, weights: Floats) -> list[Tensor]:
        require_time(self._bench.deadline)
        shares = self._bench.tensor(weights[group.nodes])
        return [change for layer in group.layers for change in layer.changes(shares)]
