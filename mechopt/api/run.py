"""Run a mechanism on a table of bids."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mechopt.files.bids import BidSheet, read_bids
from mechopt.files.disk import one_line_errors
from mechopt.files.tables import DecimalMark, csv_text
from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import located, printable, require_count
from mechopt.formulations.mechanisms.base import Mechanism, Outcome


@dataclass(frozen=True)
class Clearing:
    """The outcome of each auction in a sheet. `assignment` is one seeded draw from each lottery."""

    sheet: BidSheet
    outcome: Outcome
    assignment: Floats
    notes: list[str]

    def to_csv(self) -> str:
        sheet, (allocation, payments) = self.sheet, self.outcome
        items = list(enumerate(sheet.item_names))
        auctions = np.broadcast_to(sheet.auctions[:, None], payments.shape)
        columns: dict[str, Any] = {"auction": auctions, "bidder": sheet.bidders}
        columns |= {f"gets {name}": self.assignment[..., item].astype(np.int8) for item, name in items}
        if not np.array_equal(self.assignment, allocation):
            columns |= {f"chance of {name}": allocation[..., item] for item, name in items}
        return csv_text([*columns.items(), ("payment", payments)])

    def to_dict(self) -> dict[str, Any]:
        return {
            "auctions": self.sheet.auctions.tolist(),
            "bidders": self.sheet.bidders.tolist(),
            "items": self.sheet.item_names,
            "allocation": self.outcome.allocation.tolist(),
            "assignment": self.assignment.astype(int).tolist(),
            "payments": self.outcome.payments.tolist(),
            "notes": self.notes,
        }


@one_line_errors()
def run_on_file(
    mechanism: Mechanism, path: Path, round_down: bool, seed: int, decimal: DecimalMark | None, encoding: str
) -> Clearing:
    require_count("seed", seed, least=0)
    offloads = hasattr(mechanism, "capacity_ghz")  # Importing that class would load SciPy for every auction.
    sheet, notes = read_bids(path, mechanism.bidders, mechanism.items, decimal, encoding, tasks=offloads), []
    if mechanism.items > 1:
        what = "Executors, with the base station last," if offloads else "Items"
        notes.append(f"{what} were read in this order: {printable(', '.join(sheet.item_names))}.")
    if (sheet.bidders != sheet.bidders[0]).any():
        notes.append("The bidders differ between auctions, so each auction's were seated in the order of their rows.")
    bids, budgets = sheet.bids, sheet.budgets
    with located(path):
        if round_down:
            from mechopt.formulations.offloading.table import table_in

            if (table := table_in(mechanism)) is not None:
                bids, budgets = table.round_down(bids, budgets)
                notes.append("Bids were rounded down to declared types, so bidders may gain by lying.")
        outcome = mechanism(bids, budgets, **sheet.tasks)
        assignment = outcome.sample(seed)
    if budgets is not None and not mechanism.needs_budgets and (outcome.payments > budgets).any():
        notes.append("This mechanism was not designed for reported budgets, and some payments exceed them.")
    if not np.array_equal(assignment, outcome.allocation):
        notes.append(f"Some outcomes are lotteries, drawn here with seed {seed}. Their price is paid win or lose.")
    return Clearing(sheet, outcome, assignment, notes)
