"""Trains many nodes' copies of a built-in network at once. The arithmetic is that of a loop over nodes, reordered.

Copies are stacked along a leading axis, so a dense layer is one batched product and a convolution a grouped one.

The MLP's first layer holds nearly all its weights, and is never copied. If step j has the inputs X_j, and moves the
layer's outputs along D_j, a node's weights before step k are W - sum_{j<k} D_j' X_j. Its outputs are therefore

    X_k W' - sum_{j<k} (X_k X_j') D_j,

where the first term is one large product for all nodes and steps. The average of the nodes' weights is another.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mechopt.formulations.arrays import Floats, chunks
from mechopt.formulations.federated.federation import Federation
from mechopt.solvers.federated.batches import Batches
from mechopt.solvers.federated.networks import Layout, Standardise, build_network
from mechopt.solvers.training import Workbench, to_numpy

T = TypeVar("T")
R = TypeVar("R")

# The numbers in one group of nodes' inputs: within a CPU's cache, or enough to fill a GPU.
_GROUP = {True: 1 << 21, False: 1 << 27}


@dataclass(frozen=True)
class _Trained:
    """A group of nodes after their steps. `moves` (nodes, steps x batch, width) stands for a layer with no copies."""

    nodes: slice
    losses: Tensor
    copies: list[Tensor]
    rows: Tensor
    moves: Tensor | None


class StackedTrainer:
    def __init__(self, problem: Federation, bench: Workbench) -> None:
        self._problem, self._bench, self._layout = problem, bench, Layout(problem)
        self._network = build_network(problem, bench.rng).to(bench.device).requires_grad_(False)
        self._features, self._test_features = (
            self._layout(torch.as_tensor(features, device=bench.device)).contiguous()
            for features in problem.data.standardised
        )
        self._test_labels = bench.indices(problem.data.test_labels)
        self._group_size = _GROUP[bench.device.type == "cpu"]
        self._groups: list[_Trained] = []

    def train(self, batches: Batches) -> Floats:
        groups = self._slices(len(batches.rows), batches.rows[0].size)
        self._groups = self._map(lambda nodes: self._train_group(nodes, batches[nodes]), groups)
        return to_numpy(torch.cat([group.losses for group in self._groups]))

    def average(self, weights: Floats) -> None:
        hired = [group for group in self._groups if weights[group.nodes].any()]
        parts = self._map(lambda group: self._changes(group, weights[group.nodes]), hired)
        for parameter, *changes in zip(self._network.parameters(), *parts, strict=True):
            parameter += torch.stack(changes).sum(0)

    def test(self) -> tuple[float, float]:
        parts = self._slices(len(self._test_labels), 1)
        scores = torch.cat(self._map(lambda rows: self._network(self._test_features[rows]), parts))
        right = int((scores.argmax(1) == self._test_labels).sum())
        return right / len(scores), float(functional.cross_entropy(scores.double(), self._test_labels))

    def model(self) -> nn.Module:
        whole = nn.Sequential(Standardise(self._problem.data, self._layout), *self._network)
        return whole.to(self._bench.device).requires_grad_().eval()

    def _slices(self, count: int, samples_each: int) -> list[slice]:
        """An even number of equal parts where there is work for two threads."""
        parts = len(list(chunks(count, samples_each * self._features[0].numel(), self._group_size)))
        return list(chunks(count, 1, -(-count // (parts + parts % 2 * (parts > 1)))))

    def _map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        if len(items) < 2 or self._bench.device.type != "cpu":
            return list(map(work, items))
        half = len(items) // 2
        first, second = self._bench.both(lambda part: list(map(work, part)), items[:half], items[half:])
        return first + second

    def _train_group(self, nodes: slice, batches: Batches) -> _Trained:
        bench, (count, steps, size) = self._bench, batches.rows.shape
        rows, labels, rates = bench.indices(batches.rows), bench.indices(batches.labels), bench.tensor(batches.rates)
        shares = bench.tensor((np.arange(size) < batches.counts[:, None]) / batches.counts[:, None])
        inputs = self._features.index_select(0, rows.flatten()).view(count, steps * size, *self._layout.shape)
        first = self._network[0]
        # The products between batches grow with the square of the steps, and overtake the copies that they save.
        uncopied = isinstance(first, nn.Linear) and (steps - 1) * size <= 8 * first.out_features
        layers = list(self._network)[uncopied:]
        copies = [
            weights.expand(count, *weights.shape).clone().requires_grad_()
            for layer in layers
            for weights in layer.parameters()
        ]
        outputs = first(inputs) if uncopied else inputs
        moves, losses = torch.zeros_like(outputs) if uncopied else None, torch.zeros(count, device=bench.device)
        for step in range(steps):
            now, before = slice(step * size, (step + 1) * size), slice(step * size)
            signal = outputs[:, now]
            if moves is not None:
                overlaps = (inputs[:, now] @ inputs[:, before].mT).add_(1)  # The bias is a weight on the input 1.
                signal = torch.baddbmm(signal, overlaps, moves[:, before], alpha=-1).requires_grad_()
            scores = _forward(layers, copies, signal).mT.contiguous()
            loss = (functional.cross_entropy(scores, labels[:, step], reduction="none") * shares).sum(1)
            # Nodes share no weights, so scaling each one's loss by its rate makes the gradients the steps.
            gradients = torch.autograd.grad(loss @ rates, [*copies, *[signal] * uncopied])
            with torch.no_grad():
                losses += loss / steps
                for weights, gradient in zip(copies, gradients, strict=False):
                    weights -= gradient
                if moves is not None:
                    moves[:, now] = gradients[-1]
        return _Trained(nodes, losses, [weights.detach() for weights in copies], rows.flatten(1), moves)

    def _changes(self, group: _Trained, weights: Floats) -> list[Tensor]:
        """This group's part of the change in each parameter."""
        hired, shares = self._bench.indices(np.flatnonzero(weights)), self._bench.tensor(weights[weights > 0])
        copied = list(self._network.parameters())[0 if group.moves is None else 2 :]
        changes = [
            torch.tensordot(shares, copy[hired] - old, 1) for copy, old in zip(group.copies, copied, strict=True)
        ]
        if group.moves is None:
            return changes
        moves = (group.moves[hired] * -shares[:, None, None]).flatten(0, 1)
        return [moves.T @ self._features.index_select(0, group.rows[hired].flatten()), moves.sum(0), *changes]


def _forward(layers: Sequence[nn.Module], copies: Sequence[Tensor], signal: Tensor) -> Tensor:
    """The layers with each node's own weights, from (nodes, batch, ...) to (nodes, batch, classes)."""
    count, parameters = len(signal), iter(copies)
    if signal.ndim > 3:  # Images become (batch, nodes x channels, height, width), with a group for each node.
        signal = signal.transpose(0, 1).flatten(1, 2).contiguous(memory_format=torch.channels_last)
    for layer in layers:
        if isinstance(layer, nn.Linear):
            weights, bias = next(parameters), next(parameters)
            signal = torch.baddbmm(bias[:, None], signal, weights.mT)
        elif isinstance(layer, nn.Conv2d):
            weights, bias = next(parameters).flatten(0, 1), next(parameters).flatten()
            signal = functional.conv2d(signal, weights, bias, layer.stride, layer.padding, groups=count)
        elif isinstance(layer, nn.Flatten):
            signal = signal.reshape(len(signal), count, -1).transpose(0, 1)
        else:
            signal = layer(signal)
    return signal
