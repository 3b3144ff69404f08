"""Setting up torch for a federated run, and judging the model that it trains."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from mechopt.formulations.arrays import Floats, Ints
from mechopt.formulations.errors import SolverError
from mechopt.formulations.federated.federation import Federation
from mechopt.solvers.base import Deadline
from mechopt.solvers.federated.batches import RoundCutError
from mechopt.solvers.federated.looped import LoopedTrainer
from mechopt.solvers.federated.stacked import StackedTrainer
from mechopt.solvers.training import Workbench, standard_torch, to_numpy

# Either holds the global model, as `shared`. `train` trains a copy of it for each node, and returns the nodes' mean
# losses over their steps. `average` then replaces it by a weighted mean of those copies.
Trainer = StackedTrainer | LoopedTrainer


@contextmanager
def trainer_for(problem: Federation, seed: int, device: str, cutoff: Deadline) -> Iterator[Trainer]:
    bench = Workbench(seed, device, cutoff)
    try:
        with standard_torch():
            if isinstance(problem.model, str):
                with bench:
                    yield StackedTrainer(problem, bench)
            else:  # A module may be large enough for torch's own threads, which the bench would turn off.
                with _seeded(bench):
                    yield LoopedTrainer(problem, bench)
    except torch.OutOfMemoryError:
        raise SolverError("the device ran out of memory; use fewer nodes, steps or samples in a batch") from None


@contextmanager
def _seeded(bench: Workbench) -> Iterator[None]:
    """A module's first weights and dropout follow our seed, and the user's own random streams are left as they were."""
    on_gpu, seed = bench.device.type == "cuda", int(bench.rng.integers(2**62))
    with torch.random.fork_rng(range(torch.cuda.device_count() if on_gpu else 0)):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed_all(seed)
        yield


def average_and_test(trainer: Trainer, weights: Floats, labels: Ints) -> tuple[float, float]:
    """The accuracy and loss of the round's model. If time runs out, the model is again that of the round before."""
    before = [part.clone() for part in trainer.shared]
    try:
        if weights.any():
            trainer.average(weights)
        logs = to_numpy(trainer.test_scores().float().log_softmax(1))
    except RoundCutError:
        for part, earlier in zip(trainer.shared, before, strict=True):
            part.copy_(earlier)
        raise
    return float((logs.argmax(1) == labels).mean()), float(-logs[np.arange(len(labels)), labels].mean())
