"""Trains the user's own module, one node after another, so that any layer works."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mechopt.formulations.arrays import Floats, Ints, chunks
from mechopt.formulations.errors import InputError, MechoptError
from mechopt.formulations.federated.federation import Federation
from mechopt.solvers.federated.batches import Batches
from mechopt.solvers.federated.networks import require_memory
from mechopt.solvers.training import Workbench, to_numpy


class LoopedTrainer:
    """Buffers, such as batch normalisation's, are averaged like weights. The module that was given never changes."""

    def __init__(self, problem: Federation, bench: Workbench) -> None:
        self._bench, self._data = bench, problem.data
        with _blaming_the_model():
            given = deepcopy(problem.model) if isinstance(problem.model, nn.Module) else deepcopy(problem.model())
            if not isinstance(given, nn.Module):
                raise InputError(f"the model function must return a torch module, not {type(given).__name__}")
            self._module = given.to(bench.device)
            self._weights = [weights for weights in given.parameters() if weights.requires_grad]
            if not self._weights:
                raise InputError("the model has no weights to train")
            self.test()  # It also gives lazy layers their shapes.
        require_memory(given, problem.nodes)
        self._shared, self._copies = self._snapshot(), list[dict[str, Tensor]]()

    def train(self, batches: Batches) -> Floats:
        self._copies, losses = [], []
        self._module.train()
        with _blaming_the_model(), torch.enable_grad():
            for rows, labels, count, rate in zip(
                batches.rows, self._bench.indices(batches.labels), batches.counts, batches.rates, strict=True
            ):
                self._module.load_state_dict(self._shared)
                used = max(2, count)  # A lone sample is taken twice: batch normalisation refuses one.
                steps = zip(rows[:, :used], labels[:, :used], strict=True)
                losses.append(torch.stack([self._step(batch, truth, rate) for batch, truth in steps]).mean())
                self._copies.append(self._snapshot())
        self._module.load_state_dict(self._shared)
        return to_numpy(torch.stack(losses))

    def average(self, weights: Floats) -> None:
        for name, old in self._shared.items():
            wide = old.to(torch.promote_types(old.dtype, torch.float32) if old.is_floating_point() else torch.float64)
            mean = wide.clone()
            for node in np.flatnonzero(weights):
                new = self._copies[node][name].to(wide.dtype)
                # Entries that never change may be infinite, as in an attention mask.
                mean.add_(torch.where(new == wide, 0, new - wide), alpha=weights[node])
            old.copy_(mean if old.is_floating_point() else mean.round())
        self._module.load_state_dict(self._shared)

    def test(self) -> tuple[float, float]:
        features, labels = self._data.test_features, self._bench.indices(self._data.test_labels)
        self._module.eval()
        with _blaming_the_model(), torch.no_grad():
            scores = torch.cat([self._scores(features[rows]) for rows in chunks(len(features), 1, 256)])
        right = int((scores.argmax(1) == labels).sum())
        return right / len(labels), float(functional.cross_entropy(scores.double(), labels))

    def model(self) -> nn.Module:
        return self._module.eval()

    def _scores(self, features: Floats) -> Tensor:
        scores = self._module(self._bench.tensor(features).to(self._weights[0].dtype))
        wanted = len(features), self._data.classes
        if (
            not isinstance(scores, Tensor)
            or scores.ndim != 2
            or len(scores) != wanted[0]
            or scores.shape[1] < wanted[1]
        ):
            given = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise InputError(f"the model must return a score for each sample and class, {wanted}, not {given}")
        return scores

    def _step(self, rows: Ints, labels: Tensor, rate: float) -> Tensor:
        loss = functional.cross_entropy(self._scores(self._data.features[rows]), labels)
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        with torch.no_grad():
            for weights, gradient in zip(self._weights, gradients, strict=True):
                weights.add_(gradient, alpha=-rate)
        return loss.detach().double()

    def _snapshot(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self._module.state_dict().items()}


@contextmanager
def _blaming_the_model() -> Iterator[None]:
    try:
        yield
    except (MechoptError, MemoryError):
        raise
    except Exception as error:
        raise InputError(f"the model raised {type(error).__name__}: {error}") from error
