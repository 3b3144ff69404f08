"""The figure of a sale of clusters."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mechopt.report.drawing import BLUE, GREY, captioned, styled
from mechopt.solvers.dynamics.selling import SaleFigures


@styled()
def revenue_and_waiting(rows: Sequence[SaleFigures]) -> Figure:
    figure = captioned("Prices fall from round to round, so an owner can gain by waiting.", 9, 3.3)
    prices, gains = figure.subplots(1, 2)
    for row, marker in zip(rows, "osx^", strict=False):
        order = row.sale.order
        prices.plot(np.arange(len(order)) + 1, row.revenues[order], marker=marker, fillstyle="none", label=row.name)
    prices.set(xlabel="cluster, in order of coverage", ylabel="expected revenue")
    prices.xaxis.set_major_locator(MaxNLocator(integer=True))
    prices.legend(fontsize=8)
    plans = {row.name: row.waiting for row in rows if row.waiting is not None}
    places, honest = np.arange(len(plans)), np.array([plan.honest for plan in plans.values()])
    gains.bar(places - 0.2, honest, 0.4, color=GREY, label="honest")
    gains.bar(places + 0.2, honest + [plan.gain for plan in plans.values()], 0.4, color=BLUE, label="waiting")
    gains.set_xticks(places, list(plans))
    gains.set_ylabel("one owner's expected utility")
    gains.margins(y=0.2)
    gains.legend(fontsize=8, ncols=2, loc="upper center")
    gains.set_visible(bool(plans))
    return figure
