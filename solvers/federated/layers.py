"""A layer as many nodes hold it during their steps of SGD, with the nodes stacked along a leading axis.

`backward` takes the gradient of the outputs, already times each node's learning rate. It makes the step, and returns
the gradient of the inputs if `onward`. Written out by hand, each step is a few fused products and stores no gradient.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from mechopt.solvers.federated.products import linear, product


class Stacked:
    def forward(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def backward(self, gradient: Tensor, onward: bool) -> Tensor:
        raise NotImplementedError

    def changes(self, shares: Tensor) -> list[Tensor]:
        """For each parameter, the change that the nodes made to it, weighted by their shares."""
        return []


class Relu(Stacked):
    def forward(self, inputs: Tensor) -> Tensor:
        self._outputs = inputs.relu_()
        return self._outputs

    def backward(self, gradient: Tensor, onward: bool) -> Tensor:
        return self._outputs.sign().mul_(gradient)


class Flatten(Stacked):
    """From (batch, nodes x channels, height, width) to (nodes, batch, features)."""

    def __init__(self, nodes: int) -> None:
        self._nodes = nodes

    def forward(self, inputs: Tensor) -> Tensor:
        self._shape = inputs.shape
        return inputs.reshape(len(inputs), self._nodes, -1).transpose(0, 1)

    def backward(self, gradient: Tensor, onward: bool) -> Tensor:
        return gradient.transpose(0, 1).reshape(self._shape)


class _Copied(Stacked):
    """Each node has its own copy of the weights."""

    def __init__(self, layer: nn.Linear | nn.Conv2d, nodes: int) -> None:
        self._shared = list(layer.parameters())
        self._weights, self._bias = (part.expand(nodes, *part.shape).clone() for part in self._shared)

    def changes(self, shares: Tensor) -> list[Tensor]:
        pairs = zip((self._weights, self._bias), self._shared, strict=True)
        return [torch.tensordot(shares, own - shared, 1) for own, shared in pairs]


class Dense(_Copied):
    def forward(self, inputs: Tensor) -> Tensor:
        self._inputs = inputs
        return torch.baddbmm(self._bias[:, None], inputs, self._weights.mT)

    def backward(self, gradient: Tensor, onward: bool) -> Tensor:
        before = gradient @ self._weights if onward else gradient
        self._weights.baddbmm_(gradient.mT, self._inputs, alpha=-1)
        self._bias -= gradient.sum(1)
        return before


class Convolution(_Copied):
    """A grouped convolution on (batch, nodes x channels, height, width), with a group for each node."""

    def __init__(self, layer: nn.Conv2d, nodes: int) -> None:
        super().__init__(layer, nodes)
        self._geometry: tuple[Any, ...] = layer.stride, layer.padding, layer.dilation, nodes

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.ndim == 5:  # The data come as (nodes, batch, channels, height, width).
            inputs = inputs.transpose(0, 1).flatten(1, 2)
        self._inputs = inputs.contiguous(memory_format=torch.channels_last)
        return functional.conv2d(self._inputs, self._weights.flatten(0, 1), self._bias.flatten(), *self._geometry)

    def backward(self, gradient: Tensor, onward: bool) -> Tensor:
        weights, (stride, padding, dilation, groups) = self._weights.flatten(0, 1), self._geometry
        geometry = stride, padding, dilation, False, [0, 0], groups
        before, of_weights, of_bias = torch.ops.aten.convolution_backward(
            gradient, self._inputs, weights, [len(weights)], *geometry, [onward, True, True]
        )
        weights -= of_weights
        self._bias -= of_bias.view_as(self._bias)
        return before if onward else gradient


class Uncopied(Stacked):
    """A dense layer that keeps each node's steps in place of its weights, which is far less to move through memory.

    If step j had the inputs X_j and the gradient D_j, a node's weights before step k are W - sum_{j<k} D_j' X_j, so
    its outputs are X_k W' - sum_{j<k} (X_k X_j') D_j. The first term is one large product for all nodes, and so is
    the mean of their weights. `data` has every step's inputs, if they are known beforehand.
    """

    def __init__(self, layer: nn.Linear, nodes: int, samples: int, data: Tensor | None = None) -> None:
        self._layer, self._done = layer, 0
        self._inputs = layer.weight.new_empty(nodes, samples, layer.in_features) if data is None else data
        self._moves = layer.weight.new_empty(nodes, samples, layer.out_features)
        self._shared_outputs = None if data is None else linear(data, layer.weight, layer.bias)

    def forward(self, inputs: Tensor) -> Tensor:
        past, now = slice(self._done), slice(self._done, self._done + inputs.shape[1])
        if self._shared_outputs is None:
            self._inputs[:, now] = inputs
            outputs = linear(inputs, self._layer.weight, self._layer.bias)
        else:
            outputs = self._shared_outputs[:, now]
        overlaps = (inputs @ self._inputs[:, past].mT).add_(1)  # The bias is a weight on the input 1.
        return torch.baddbmm(outputs, overlaps, self._moves[:, past], alpha=-1)

    def backward(self, gradient: Tensor, onward: bool) -> Tensor:
        past, start = slice(self._done), self._done
        self._done += gradient.shape[1]
        self._moves[:, start : self._done] = gradient
        if not onward:
            return gradient
        overlaps = gradient @ self._moves[:, past].mT
        return linear(gradient, self._layer.weight.T).baddbmm_(overlaps, self._inputs[:, past], alpha=-1)

    def changes(self, shares: Tensor) -> list[Tensor]:
        moves = (self._moves * -shares[:, None, None]).flatten(0, 1)
        return [product(moves.T, self._inputs.flatten(0, 1)), moves.sum(0)]


def stack(network: nn.Sequential, data: Tensor, steps: int) -> list[Stacked]:
    """The network's layers for the nodes whose inputs are `data`, (nodes, steps x batch, ...)."""
    nodes, samples, layers = len(data), data.shape[1], list[Stacked]()
    for layer in network:
        if isinstance(layer, nn.Linear):
            # The products between batches grow with the square of the steps, and overtake the copies that they save.
            overlapping = (samples - samples / steps) / 2 * (layer.in_features + layer.out_features)
            cheaper = overlapping < layer.weight.numel() * (0.5 + 40 * steps / samples)
            layers.append(Uncopied(layer, nodes, samples, None if layers else data) if cheaper else Dense(layer, nodes))
        elif isinstance(layer, nn.Conv2d):
            layers.append(Convolution(layer, nodes))
        else:
            layers.append(Flatten(nodes) if isinstance(layer, nn.Flatten) else Relu())
    return layers
