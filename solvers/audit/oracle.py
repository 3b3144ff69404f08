"""Calling anyone's mechanism: ours, a NumPy function, or a torch module or function."""

import inspect
import sys
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np

from mechopt.formulations.arrays import Floats, chunks
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.auction.sampling import Profiles, Sampler
from mechopt.formulations.errors import InputError
from mechopt.formulations.mechanisms.base import Mechanism, Outcome
from mechopt.formulations.mechanisms.neural import NeuralAuction, network_outcome
from mechopt.formulations.offloading.problem import Offloading

_BATCH = 8192
_PROBE = 23  # Unlike any likely number of bidders or items, so that exchanged axes show.


class Oracle:
    """A mechanism behind one checked call. It works out which kind of input the mechanism takes."""

    def __init__(self, problem: Auction, mechanism: Any) -> None:
        if isinstance(mechanism, type) or not callable(mechanism):
            raise InputError(f"a mechanism must be a function or a module instance, not {mechanism!r:.80}")
        self.problem, self._mechanism = problem, mechanism
        self._tensor: dict[str, Any] | None = None
        self._keywords = [name for name in _offered(problem) if _accepts(mechanism, name)]
        self.precision = float(np.finfo(float).eps)
        self.differentiable = False
        self._twin = self._raw
        if not isinstance(mechanism, Mechanism):
            self._probe()
        elif (mechanism.bidders, mechanism.items) != problem.shape:
            shape = (mechanism.bidders, mechanism.items)
            raise InputError(f"the mechanism is for {shape} bidders and items, but the problem has {problem.shape}")
        elif isinstance(mechanism, NeuralAuction):
            self._twin, self._tensor = _torch_twin(mechanism)
            self.differentiable = True

    def __call__(self, profiles: Profiles) -> Outcome:
        """The outcome if the profiles' values and budgets are what is reported."""
        if isinstance(self._mechanism, Mechanism):
            public = self.problem.public_data(profiles.tasks) if "reachable" in self._keywords else {}
            return self._mechanism(profiles.values, profiles.budgets, **public)
        outcome = Outcome(np.empty(profiles.values.shape), np.empty(profiles.budgets.shape))
        for part in chunks(len(profiles), 1, _BATCH):
            outcome.allocation[part], outcome.payments[part] = self._checked(profiles[part])
        return outcome

    def slope(self, profiles: Profiles, bidder: int, values: Floats) -> tuple[Floats, Floats]:
        """A bidder's utility at true `values` (profiles, items), and its gradient in the bidder's own bids."""
        torch = sys.modules["torch"]
        assert self._tensor is not None
        with torch.enable_grad():
            reports = torch.tensor(profiles.values, **self._tensor, requires_grad=True)
            known = {name: self._converted(array) for name, array in self._known(profiles).items()}
            allocation, payments = self._twin(reports.clone(), **known)
            worth = (allocation[:, bidder] * torch.tensor(values, **self._tensor)).sum(1)
            utility = worth - payments.reshape(profiles.budgets.shape)[:, bidder]
            (gradient,) = torch.autograd.grad(utility.sum(), reports)
        return _as_array(utility), np.nan_to_num(_as_array(gradient[:, bidder]), posinf=0, neginf=0)

    def _known(self, profiles: Profiles) -> dict[str, Any]:
        """What the mechanism takes besides the bids."""
        offered = {"budgets": profiles.budgets, **self.problem.public_data(profiles.tasks)}
        return {name: offered[name] for name in self._keywords}

    def _converted(self, array: Any) -> Any:
        """A copy, of the kind that the mechanism takes."""
        if self._tensor is None:
            return np.array(array)
        torch = sys.modules["torch"]
        return torch.tensor(array, **self._tensor | ({"dtype": torch.bool} if array.dtype == bool else {}))

    def _raw(self, bids: Any, **known: Any) -> tuple[Any, Any]:
        try:
            result = self._mechanism(bids, **known)
        except (Exception, SystemExit) as error:
            cause = " ".join(str(error).split())[:300]
            raise InputError(
                f"the mechanism raised {type(error).__name__} on bids of shape {tuple(bids.shape)}: {cause}"
            ) from error
        if hasattr(result, "allocation") and hasattr(result, "payments"):
            return result.allocation, result.payments
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InputError(f"the mechanism must return (allocation, payments), but returned {type(result).__name__}")
        return result[0], result[1]

    def _checked(self, profiles: Profiles) -> Outcome:
        bids, budgets, known = profiles.values, profiles.budgets, self._known(profiles)
        given = [self._converted(array) for array in (bids, *known.values())]
        with nullcontext() if self._tensor is None else sys.modules["torch"].no_grad():
            results = self._raw(given[0], **dict(zip(known, given[1:], strict=True)))
        for after, before in zip(given, (bids, *known.values()), strict=True):
            if (
                after.shape != before.shape
                or (after != (before if self._tensor is None else self._converted(before))).any()
            ):
                raise InputError("the mechanism changes its input in place; copy the bids first")
        try:
            allocation, payments = map(_as_array, results)
        except (TypeError, ValueError):
            raise InputError("the mechanism must return (allocation, payments) as arrays of numbers") from None
        if any("float32" in str(getattr(part, "dtype", "")) for part in (*given, *results)):
            self.precision = float(np.finfo(np.float32).eps)
        if payments.shape == (*budgets.shape, 1):
            payments = payments[..., 0]
        for name, result, shape in (("an allocation", allocation, bids.shape), ("payments", payments, budgets.shape)):
            if result.shape != shape:
                raise InputError(
                    f"the mechanism returned {name} of shape {result.shape}, not {shape}, for bids of shape "
                    f"{bids.shape}: (profiles, bidders, items)"
                )
            if not np.isfinite(result).all():
                culprit = bids[np.argwhere(~np.isfinite(result))[0, 0]]
                raise InputError(f"the mechanism returned NaN or infinity in {name} for the bids {culprit.tolist()}")
        return Outcome(allocation, payments)

    def _probe(self) -> None:
        sample = Sampler(self.problem).plain(_PROBE, np.random.default_rng(0))
        failures = []
        for kind in _input_kinds(self._mechanism):
            self._tensor = kind
            try:
                self._checked(sample)
                break
            except InputError as error:
                if error.__cause__ is None:  # It ran on this kind of input, so the fault is its own.
                    raise
                failures.append(error)
        else:
            as_tensor = f"; given a torch tensor, {failures[-1]}" if str(failures[-1]) != str(failures[0]) else ""
            raise InputError(f"{failures[0]}{as_tensor}") from failures[0].__cause__

        sample = Sampler(self.problem).plain(16 * _PROBE, np.random.default_rng(1))
        first = self(sample)
        if not self._agree(first, self(sample), _PROBE * 16):
            raise InputError(
                "the mechanism answers differently each time for the same bids; return a lottery's probabilities "
                "rather than a draw, and put a module in eval() mode"
            )
        if not self._agree(first, self(sample[:_PROBE]), _PROBE):
            raise InputError(
                "the mechanism's answer for one profile depends on the others in the batch; the axes are "
                "(profiles, bidders, items), and a module with batch normalisation needs eval() mode"
            )
        if self._tensor is not None:
            with suppress(Exception):  # Gradients help, but are never needed.
                self.slope(sample, 0, sample.values[:, 0])
                self.differentiable = True

    def _agree(self, first: Outcome, second: Outcome, count: int) -> bool:
        slack = max(1e-9, 200 * self.precision)
        return all(
            np.allclose(one[:count], other[:count], rtol=slack, atol=slack * unit)
            for one, other, unit in zip(first, second, (1.0, self.problem.value_scale), strict=True)
        )


def _torch_twin(network: NeuralAuction) -> tuple[Any, dict[str, Any]]:
    """Our own network as a torch function, for its gradients, and the tensor options that it takes."""
    import torch

    *layers, centres, spreads = (torch.tensor(part) for part in (*network.layers, network.centres, network.spreads))

    def twin(bids: Any, **known: Any) -> tuple[Any, Any]:
        return network_outcome(torch, layers, centres, spreads, bids, network.unit_demand)

    return twin, {"dtype": torch.float64}


def _input_kinds(mechanism: Any) -> Any:
    """Tensor options to try in turn, with None for NumPy. torch is not imported for a mechanism that does not."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(mechanism, torch.nn.Module):
        for tensor in (*mechanism.parameters(), *mechanism.buffers()):
            if tensor.is_floating_point():
                yield {"dtype": tensor.dtype, "device": tensor.device}
                return
    else:
        yield None
    if (torch := sys.modules.get("torch")) is not None:
        for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
            yield {"dtype": torch.float64, "device": device}
            yield {"dtype": torch.float32, "device": device}


def _offered(problem: Auction) -> list[str]:
    if isinstance(problem, Offloading):
        return ["budgets", "frequency_ghz", "task_mb", "reachable"]
    return ["budgets"] * problem.private_budgets


def _accepts(mechanism: Any, keyword: str) -> bool:
    try:
        inspect.signature(getattr(mechanism, "forward", mechanism)).bind_partial(None, **{keyword: None})
    except (TypeError, ValueError):
        return False
    return True


def _as_array(result: Any) -> Floats:
    return np.asarray(result.detach().cpu().double() if hasattr(result, "detach") else result, dtype=float)
