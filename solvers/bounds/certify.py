"""From a dual field to a ceiling: check that the field is valid, then sample it afresh and add a margin.

Nothing here trusts the optimiser that found the field.
"""

import numpy as np
import torch
from torch import Tensor

from mechopt.formulations.arrays import Floats
from mechopt.formulations.auction.problem import Auction
from mechopt.formulations.errors import SolverError
from mechopt.formulations.mechanisms.assignment import best_matching
from mechopt.solvers.base import Deadline
from mechopt.solvers.bounds.envelope import Envelope
from mechopt.solvers.bounds.field import Field, virtual_gains
from mechopt.solvers.progress import steps
from mechopt.solvers.training import Workbench, to_numpy

CONFIDENCE = 0.999

_ROUNDING = 1e-5  # The field is evaluated in single precision.
_POWERS = (1, 3, 9)


def check_valid(field: Field) -> None:
    """No cell sends on more than its mass and inflow, nothing flows in from below, and swirls vanish at both ends."""
    layout = field.layout
    outflow, inflow = (to_numpy(part) for part in (field.outflow, field.inflow))
    sent, received = ((layout.symbol_counts * flow / layout.widths[:, None]).sum(2) for flow in (outflow, inflow))
    if not ((outflow >= 0).all() and np.isfinite(sent).all() and (sent <= 1 + received).all()):
        raise SolverError("the dual field is not valid: a cell sends on more than it holds")
    widths = np.pad(layout.segment_widths, ((0, 0), (0, 0), (1, 1)))
    ends = torch.as_tensor((widths[..., 1:] == 0) | (widths[..., :-1] == 0), device=field.a.device)[:, :, None, :, None]
    for table in (field.a, field.b, field.log_g):
        if not table.isfinite().all() or (table is not field.log_g and (table * ends).any()):
            raise SolverError("the dual field is not valid: a swirl crosses the boundary")


def best_surplus(problem: Auction, gains: Tensor) -> Tensor:
    """The largest total of `gains` (bidders, items, profiles) over feasible allocations."""
    if not problem.unit_demand:
        return gains.amax(0).relu().sum(0)
    if len(gains) == 1:
        return gains[0].amax(0).relu()
    matching = best_matching(gains.detach().permute(2, 0, 1).cpu().numpy())
    return (gains * torch.as_tensor(matching).to(gains).permute(1, 2, 0)).sum((0, 1))


def certify(field: Field, samples: int, bench: Workbench, deadline: Deadline) -> tuple[float, float]:
    """A ceiling on revenue that holds with `CONFIDENCE`, and the margin that it includes.

    The margin is an empirical Bernstein bound for variables with an upper limit (Fan, Grama and Liu 2015), so it
    assumes nothing about their distribution. It holds at any stopping time, so a deadline may cut the sample short.
    """
    check_valid(field)
    layout, problem = field.layout, field.layout.problem
    bidders, items = problem.shape
    envelope = Envelope(layout, to_numpy(field.swirl_limits()) * (1 + _ROUNDING))

    batch = max(256, (1 << 15) // (bidders * items))

    @torch.no_grad()
    def draw(rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Weighted virtual surpluses, and controls of mean 0: powers of the highest quantiles, and the weight."""
        tails, weights = envelope.draw(rng.random((bidders * items + 1, batch)))
        points = field.ironed(layout.points(tails, bench.device))
        gains = virtual_gains(points, field.cascade(points) + field.swirls(points))
        top = 1 - tails.min(0)
        controls = [np.mean(top**power, 0) * weights - bidders / (bidders + power) for power in _POWERS]
        return to_numpy(best_surplus(problem, gains)) * weights, np.array([*controls, weights - 1])

    def draws(rounds: int) -> tuple[Floats, Floats]:
        """Fresh draws, from streams that tuning never used."""
        pairs = [pair for _ in range(rounds) for pair in bench.both(draw, *bench.rng.spawn(2))]
        return np.hstack([surplus for surplus, _ in pairs]), np.hstack([controls for _, controls in pairs])

    # A pilot sample fixes every choice before the sample that counts is drawn.
    rounds = -(-samples // (2 * batch))
    surplus, controls = draws(1 + rounds // 100)
    coefficients = np.linalg.lstsq(controls.T, surplus - surplus.mean(), rcond=1e-3)[0]
    pilot, log_odds = surplus - coefficients @ controls, -np.log(1 - CONFIDENCE)
    centre = float(pilot.mean())
    reach = envelope.limit + 2 * float(np.abs(coefficients).sum()) - centre + 1e-9
    bet = min(0.9, reach * np.sqrt(2 * log_odds / samples) / (pilot.std() + 1e-12))

    total, squares, count = 0.0, 0.0, 0
    for _ in steps("Certifying the ceiling", rounds):
        surplus, controls = draws(1)
        scaled = (surplus - np.einsum("c,cp->p", coefficients, controls) - centre) / reach
        if not scaled.max() <= 1:
            raise SolverError("a sample of the dual field passed its proven limit")
        total, squares, count = total + scaled.sum(), squares + np.square(scaled).sum(), count + len(scaled)
        if deadline.passed:
            break
    mean = centre + reach * total / count
    margin = reach * (log_odds - (np.log1p(-bet) + bet) * squares) / (bet * count) + _ROUNDING * abs(mean)
    beyond_tables = sum(getattr(m, "excess", 0.0) for bidder in problem.bidders for m in bidder.marginals)
    return float((mean + margin) * layout.unit + beyond_tables), float(margin * layout.unit)
