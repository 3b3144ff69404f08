"""The figures of the VARF paper, from tables of means and errors."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mechopt.report.drawing import captioned, styled
from mechopt.report.federated.training import COLOURS


@styled()
def panels(
    table: pd.DataFrame, across: str, measures: Sequence[str], split: tuple[str, str], *, caption: str
) -> Figure:
    """Each rule's `measures` against the column `across`. `split` has the column that makes panels, and their title."""
    column, title = split
    cells = list(product(measures, table[column].unique()))
    figure = captioned(caption, 10, 3.5)
    for axes, (measure, value) in zip(figure.subplots(1, len(cells)), cells, strict=True):
        for position, (rule, colour) in enumerate(COLOURS.items()):
            rows = table[(table[column] == value) & (table["rule"] == rule)]
            places = np.arange(len(rows)) if across in ("model", "nodes") else rows[across].to_numpy()
            # Rules that tie would hide one another.
            shift = (position - 3) * {"model": 0.09, "nodes": 0.04, "noise": 0.006}.get(across, 0)
            line = "" if across == "model" else ":" if rule == "oracle" else "-"
            axes.errorbar(
                places + shift,
                rows[measure],
                rows[f"{measure}_se"],
                fmt=line + "o" * (across != "round"),
                color=colour,
                markersize=3.5,
                linewidth=1.1,
                label=rule,
                errorevery=(position % 5, 5) if len(rows) > 10 else 1,
            )
        if across == "round":
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        else:
            axes.set_xticks(places, [str(label) for label in rows[across]])
        axes.set_title(title.format(value) if value else "clean", fontsize=9.5)
        axes.set(xlabel=across, ylabel=measure if value == cells[0][1] else "")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(COLOURS))
    return figure


@styled()
def share_paths(table: pd.DataFrame) -> Figure:
    caption = (
        "Fig. 13. Shares of platforms that hire and of nodes that work, from four starts: with punishment "
        "(and with effort charged to idle nodes), with the paper's payoff table, and with its printed equations."
    )
    figure, readings = captioned(caption, 10, 4.8), table["reading"].unique()
    grid = figure.subplots(2, len(readings), sharex=True, sharey=True)
    for column, reading in zip(grid.T, readings, strict=True):
        column[0].set_title(reading, fontsize=9.5)
        for axes, (share, label) in zip(
            column, {"hire": "platforms that hire", "work": "nodes that work"}.items(), strict=True
        ):
            for start, path in table[(table["reading"] == reading) & (table["time"] > 0)].groupby("start"):
                axes.semilogx(path["time"], path[share], label=f"start {start}")
            axes.set(xlabel="time", ylabel=label)
            axes.label_outer()
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure
