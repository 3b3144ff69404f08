"""Running a saved mechanism on a table of bids, beside a pandas script that does the same and checks nothing."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mechopt as mo
from benchmarks.processes import command, script
from benchmarks.table import Entry

BIDDERS, ITEMS = 5, ["lamp", "desk", "rug"]
SECOND_PRICE = f"""
import sys
import numpy as np
import pandas as pd
table = pd.read_csv(sys.argv[1])
bids = table[{ITEMS}].to_numpy().reshape(-1, {BIDDERS}, {len(ITEMS)})
wins = bids.argmax(1)[:, None] == np.arange({BIDDERS})[:, None]
table[{ITEMS}] = wins.reshape(len(table), -1).astype(int)
table["payment"] = (wins * np.sort(bids, 1)[:, -2:-1]).sum(2).ravel()
table.to_csv(sys.argv[2], index=False)
"""


@pytest.mark.parametrize("rows", [10, 100_000, 1_000_000])
@pytest.mark.parametrize("contestant", ["pandas", "mechopt"])
def test_run(timed, tmp_path_factory, rows, contestant):
    folder = tmp_path_factory.getbasetemp()
    bids, saved, out = folder / f"bids-{rows}.csv", folder / "second-price", folder / f"{contestant}-{rows}.csv"
    values = np.random.default_rng(rows).lognormal(4, 0.6, (rows, len(ITEMS))).round(2)
    if not bids.exists():
        table = pd.DataFrame(values, columns=ITEMS)
        table.insert(0, "auction", np.arange(rows) // BIDDERS + 7000)
        table.insert(1, "bidder", np.resize(["ann", "bob", "cy", "di", "ed"], rows))
        table.to_csv(bids, index=False)
        mo.solve(mo.Auction(mo.Bidder(mo.uniform(), count=BIDDERS), items=len(ITEMS)), "second-price").save(saved)
    entry = Entry("Running bids", f"{rows:,} rows", "command", "100,000 rows" if rows == 1_000_000 else None)
    if contestant == "mechopt":
        timed(entry, contestant, lambda: command("run", saved, bids, "--out", out), 3 if rows == 10 else 1)
    else:
        timed(entry, contestant, lambda: script(SECOND_PRICE, bids, out), 3 if rows == 10 else 1)
    paid = pd.read_csv(out, usecols=["payment"]).to_numpy().reshape(-1, BIDDERS).sum(1)
    np.testing.assert_allclose(paid, np.sort(values.reshape(-1, BIDDERS, len(ITEMS)), 1)[:, -2].sum(1))


def test_loading_a_mechanism(timed):
    path = Path(__file__).parents[1] / "tests" / "fixtures" / "tariffs.safetensors"
    mechanism = timed(Entry("Saved mechanism", "Load and check 1 MB"), "mechopt", lambda: mo.load_mechanism(path), 20)
    assert (mechanism.bidders, mechanism.items) == (2, 2)
