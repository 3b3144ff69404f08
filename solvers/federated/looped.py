"""Trains the user's own module, one node after another, so that any layer works."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mechopt.formulations.arrays import Floats, chunks
from mechopt.formulations.errors import InputError, MechoptError
from mechopt.formulations.federated.federation import Federation
from mechopt.solvers.federated.batches import Batches, RoundCutError, require_time
from mechopt.solvers.federated.networks import require_memory
from mechopt.solvers.training import Workbench, to_numpy


class LoopedTrainer:
    """Buffers, such as batch normalisation's, are averaged like weights. The module that was given never changes."""

    def __init__(self, problem: Federation, bench: Workbench) -> None:
        self._bench, self._data = bench, problem.data
        with _blaming_the_model():
            given = problem.model if isinstance(problem.model, nn.Module) else problem.model()
            if not isinstance(given, nn.Module):
                raise InputError(f"the model function must return a torch module, not {type(given).__name__}")
            self._module = deepcopy(given).to(bench.device)
        self._weights = [weights for weights in self._module.parameters() if weights.requires_grad]
        if not self._weights:
            raise InputError("the model has no weights to train")
        self._evaluate(self._data.test_features[:2])  # It also gives lazy layers their shapes.
        require_memory(self._state(), problem.nodes)
        self.shared = [part.clone() for part in self._state()]
        self._copies: list[list[Tensor]] = []

    def train(self, batches: Batches) -> Floats:
        self._copies, losses = [], []
        self._module.train()
        with _blaming_the_model():
            for node, count in enumerate(batches.counts):
                used = slice(max(2, count))  # A lone sample is taken twice: batch normalisation refuses one.
                features = self._inputs(self._data.features[batches.rows[node, :, used]])
                labels = self._bench.indices(batches.labels[node, :, used])
                losses += [self._step(*batch, batches.rates[node]) for batch in zip(features, labels, strict=True)]
                self._copies.append([part.clone() for part in self._state()])
                self._restore()
        return np.asarray(to_numpy(torch.stack(losses)).reshape(len(batches.rows), -1).mean(1))

    def average(self, weights: Floats) -> None:
        hired = np.flatnonzero(weights)
        for old, *copies in zip(self.shared, *(self._copies[node] for node in hired), strict=True):
            require_time(self._bench.deadline)
            if all(copy.equal(old) for copy in copies):  # A constant must not drift by rounding.
                continue
            mean = torch.zeros_like(old, dtype=torch.promote_types(old.dtype, torch.float32))
            for copy, weight in zip(copies, weights[hired], strict=True):
                mean.add_(copy, alpha=weight)
            old.copy_(mean if old.is_floating_point() or old.is_complex() else mean.round())
        self._restore()

    def test_scores(self) -> Tensor:
        scores = []
        for rows in chunks(len(self._data.test_features), 1, 256):
            require_time(self._bench.deadline)
            scores.append(self._evaluate(self._data.test_features[rows]))
        return torch.cat(scores)

    def model(self) -> nn.Module:
        self._restore()  # A round may have been cut in the middle of a node's steps.
        return self._module.eval()

    def _evaluate(self, features: Floats) -> Tensor:
        self._module.eval()
        with _blaming_the_model(), torch.no_grad():
            return self._scores(self._inputs(features))

    def _inputs(self, features: Floats) -> Tensor:
        return self._bench.tensor(features).to(self._weights[0].dtype)

    def _scores(self, features: Tensor) -> Tensor:
        scores, samples, classes = self._module(features), len(features), self._data.classes
        if isinstance(scores, Tensor) and scores.shape[:-1] == (samples,) and scores.shape[-1] >= classes:
            return scores
        given = tuple(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
        raise InputError(f"the model must return a score for each sample and class, {samples, classes}, not {given}")

    def _step(self, features: Tensor, labels: Tensor, rate: float) -> Tensor:
        require_time(self._bench.deadline)
        loss = functional.cross_entropy(self._scores(features), labels)
        gradients = torch.autograd.grad(loss, self._weights, materialize_grads=True)
        with torch.no_grad():
            for weights, gradient in zip(self._weights, gradients, strict=True):
                weights.add_(gradient, alpha=-rate)
        return loss.detach()

    def _state(self) -> list[Tensor]:
        """Looked up afresh, since a module may replace its buffers as it runs."""
        return [part for part in self._module.state_dict().values() if isinstance(part, Tensor)]

    def _restore(self) -> None:
        for part, shared in zip(self._state(), self.shared, strict=True):
            part.copy_(shared)


@contextmanager
def _blaming_the_model() -> Iterator[None]:
    try:
        yield
    except (MechoptError, RoundCutError, MemoryError, torch.OutOfMemoryError):
        raise
    except Exception as error:
        raise InputError(f"the model raised {type(error).__name__}: {error}") from error
