"""Run a mechanism on a table of bids."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mechopt.files.bids import BidSheet, read_bids
from mechopt.files.tables import DecimalMark, csv_text
from mechopt.formulations.arrays import Floats
from mechopt.formulations.errors import located, printable, require_count
from mechopt.formulations.mechanisms.base import Mechanism, Outcome
from mechopt.formulations.offloading.mechanism import OffloadingMechanism
from mechopt.formulations.offloading.table import table_in


@dataclass(frozen=True)
class Clearing:
    """The outcome of each auction in a sheet. `assignment` is one seeded draw from each lottery."""

    sheet: BidSheet
    outcome: Outcome
    assignment: Floats
    notes: list[str]

    def to_csv(self) -> str:
        table, names = self.sheet.labels.copy(), self.sheet.item_names
        table[[f"gets {name}" for name in names]] = self.assignment.reshape(len(table), -1).astype(int)
        if not np.array_equal(self.assignment, self.outcome.allocation):
            table[[f"chance of {name}" for name in names]] = self.outcome.allocation.reshape(len(table), -1)
        table["payment"] = self.outcome.payments.ravel()
        return csv_text(table)

    def to_dict(self) -> dict[str, Any]:
        shape = self.outcome.payments.shape
        return {
            "auctions": self.sheet.labels["auction"].tolist()[:: shape[1]],
            "bidders": self.sheet.labels["bidder"].to_numpy().reshape(shape).tolist(),
            "items": self.sheet.item_names,
            "allocation": self.outcome.allocation.tolist(),
            "assignment": self.assignment.astype(int).tolist(),
            "payments": self.outcome.payments.tolist(),
            "notes": self.notes,
        }


def run_on_file(
    mechanism: Mechanism, path: Path, round_down: bool, seed: int, decimal: DecimalMark | None, encoding: str
) -> Clearing:
    require_count("seed", seed, least=0)
    offloads = isinstance(mechanism, OffloadingMechanism)
    sheet, notes = read_bids(path, mechanism.bidders, mechanism.items, decimal, encoding, tasks=offloads), []
    if mechanism.items > 1:
        what = "Executors, with the base station last," if offloads else "Items"
        notes.append(f"{what} were read in this order: {printable(', '.join(sheet.item_names))}.")
    bids, budgets = sheet.bids, sheet.budgets
    with located(path):
        if round_down and (table := table_in(mechanism)) is not None:
            bids, budgets = table.round_down(bids, budgets)
            notes.append("Bids were rounded down to declared types, so bidders may gain by lying.")
        outcome = mechanism(bids, budgets, **sheet.tasks)
        assignment = outcome.sample(seed)
    if budgets is not None and not mechanism.needs_budgets and (outcome.payments > budgets).any():
        notes.append("This mechanism was not designed for reported budgets, and some payments exceed them.")
    if not np.array_equal(assignment, outcome.allocation):
        notes.append(f"Some outcomes are lotteries, drawn here with seed {seed}. Their price is paid win or lose.")
    return Clearing(sheet, outcome, assignment, notes)
