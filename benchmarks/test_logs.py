"""Bid logs: each rule, long files through the command, and first-price logs beside simple-fpa."""

import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import mechopt as mo
from benchmarks.processes import command
from benchmarks.table import Entry
from tests.support.logs import Market


def by_simple_fpa(frame):
    from simple_fpa import Model

    model = Model(frame.copy(), ["auctionid"], "bid")
    model.data["_resid"], model.data["_fitted"], model.model_type = model.data["bid"], 1.0, "multiplicative"
    model.data = model.data.sort_values("_resid")
    model.trim_residuals(0)
    model.fit()
    model.predict()
    model.make_cicb(95, draws=1000)
    return model.hat_v[model.trim + np.argmax(model.rev[model.trim : -model.trim])]


def by_mechopt(frame):
    return mo.solve(mo.logs.BidLog(frame["auctionid"], frame["bid"], rule="first-price")).reserve


@pytest.mark.parametrize("contestant", ["mechopt", "simple-fpa"])
@pytest.mark.parametrize("auctions", [200, 1000, 10_000])
def test_first_price(timed, monkeypatch, auctions, contestant):
    """Both unshade the bids, choose a reserve and draw 1,000 resamples."""
    if contestant == "simple-fpa":
        # It imports this for its sample data alone, and setuptools no longer has it.
        monkeypatch.setitem(sys.modules, "pkg_resources", ModuleType("pkg_resources"))
        pytest.importorskip("simple_fpa")
    market = Market(stats.beta(1.2, 2), [2])
    lots = market.log("first-price", seed=auctions, auctions=auctions).lots
    frame = pd.DataFrame({"auctionid": lots.owner, "bid": lots.bids})
    entry = Entry("Bid log", f"{auctions:,} first-price auctions", tenfold=f"{auctions // 10:,} first-price auctions")
    work, rounds = (by_mechopt, 5) if contestant == "mechopt" else (by_simple_fpa, 2)
    assert market.revenue(timed(entry, contestant, lambda: work(frame), rounds)) > 0.95 * market.best


@pytest.mark.parametrize("rule", ["second-price", "ascending", "first-price"])
def test_rules(timed, rule):
    market = Market(stats.gamma(3), [2, 3, 5, 8], fallback=2.0, reserve=1.5)
    log = market.log(rule, auctions=200_000)
    decision = timed(Entry("Bid log", f"200,000 {rule} auctions with a reserve"), "mechopt", lambda: mo.compare(log))
    assert market.revenue(decision.reserve) > 0.999 * market.best


@pytest.mark.parametrize("rows", [10**4, 10**6, 10**7])
def test_command(timed, tmp_path, rows):
    """Shuffled rows with text labels and appraisals. Four bidders have uniform values, so the best reserve is 0.5."""
    rng = np.random.default_rng(rows)
    worth, order = rng.uniform(50, 5000, rows // 4).round(2), rng.permutation(rows)
    with (tmp_path / "log.csv").open("w") as file:
        file.write("auction,bidder,bid,worth\n")
        for lots in np.array_split(order // 4, 40):
            bids = 0.75 * worth[lots] * rng.random(len(lots))
            columns = (column.tolist() for column in (lots, rng.integers(100_000, size=len(lots)), bids, worth[lots]))
            file.writelines(map("A%d,user%d,%.2f,%.2f\n".__mod__, zip(*columns, strict=True)))
    (path := tmp_path / "log.toml").write_text(
        'kind = "bid-log"\nfile = "log.csv"\nrule = "first-price"\nappraisal = "worth"'
    )
    entry = Entry("Bid log", f"{rows:,} rows", "command", f"{rows // 10:,} rows")
    answer = timed(entry, "mechopt", lambda: command("compare", path, "--json")).json
    (tmp_path / "log.csv").unlink()
    assert answer["bids"] + sum(answer["set_aside"].values()) == rows
    assert answer["reserve"] == pytest.approx(0.5, abs=0.05)
