"""The pictures of federated runs."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from mechopt.formulations.arrays import Bools, Floats
from mechopt.formulations.errors import printable
from mechopt.formulations.populations.groups import AccuracyCurve
from mechopt.report.drawing import BLUE, GREY, INK, PALETTE, RED, captioned, styled
from mechopt.solvers.federated.fedavg import RULES, History

COLOURS = dict(zip(RULES, (BLUE, PALETTE[5], RED, PALETTE[3], PALETTE[4], GREY, INK), strict=True))


def _error(runs: Floats) -> Floats:
    return np.asarray(runs.std(0, ddof=1) / np.sqrt(len(runs)) if len(runs) > 1 else 0 * runs[0])


@styled()
def learning_curves(histories: Mapping[str, Sequence[History]]) -> Figure:
    several = any(len(runs) > 1 for runs in histories.values())
    figure = captioned("On the test samples." + " Bands are one standard error over seeds." * several, 9, 3.6)
    for axes, name in zip(figure.subplots(1, 2), ("accuracy", "loss"), strict=True):
        for rule, runs in histories.items():
            curves = np.array([getattr(run, name) for run in runs])
            rounds, mean, colour = np.arange(1, curves.shape[1] + 1), curves.mean(0), COLOURS[rule]  # type: ignore[index]
            axes.plot(
                rounds, mean, ":" if rule == "oracle" else "-", color=colour, label=rule, marker="." * (len(mean) < 3)
            )
            axes.fill_between(
                rounds, mean - _error(curves), mean + _error(curves), color=colour, alpha=0.15, linewidth=0
            )
        axes.set(xlabel="round", ylabel=name)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=len(histories))
    return figure


@styled()
def hiring_map(hired: Bools, present: Bools, names: Sequence[str] = (), faulty: Bools | None = None) -> Figure:
    """`hired` is (rounds, nodes). Faulty nodes, or else those that are hired least, are at the bottom."""
    kinds = {"absent": "white", "left out": "#d5d9df", "hired": BLUE}
    cells, order = present + hired.astype(np.int8), np.argsort(-hired.sum(0), kind="stable")
    if faulty is not None and faulty.any():
        kinds |= {"faulty, left out": "#f0d3cd", "faulty, hired": RED}
        cells, order = cells + 2 * (faulty & present), np.argsort(faulty.sum(0), kind="stable")
    figure = captioned("Who is hired in each round.", 8, 4.2)
    axes, colours = figure.subplots(), ListedColormap(list(kinds.values()))
    extent = (0.5, len(hired) + 0.5, len(order) + 0.5, 0.5)
    axes.imshow(
        cells[:, order].T,
        colours,
        vmin=-0.5,
        vmax=len(kinds) - 0.5,
        aspect="auto",
        interpolation="nearest",
        extent=extent,
    )
    axes.set(xlabel="round", ylabel="nodes")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    if 0 < len(names) <= 25:
        axes.set_yticks(range(1, len(names) + 1), [printable(names[node])[:24] for node in order])
    keys = [Patch(facecolor=colour, edgecolor=GREY, label=kind) for kind, colour in kinds.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    return figure


@styled()
def user_curve(
    users: Sequence[int], accuracy: Floats, fit: AccuracyCurve, paper: AccuracyCurve | None = None
) -> Figure:
    figure = captioned("Test accuracy against the number of users. Bars are one standard error.", 6, 3.8)
    axes, span = figure.subplots(), np.array([min(users), max(users)])
    axes.errorbar(users, accuracy.mean(0), _error(accuracy), fmt="o", color=INK, markersize=4, label="measured")
    axes.plot(span, fit(span), color=BLUE, label=f"{fit.slope:.4f} ln(users) + {fit.intercept:.4f}")
    if paper is not None:
        axes.plot(span, paper(span), "--", color=GREY, label="the paper's fit, on MNIST")
    axes.set(xscale="log", xlabel="users", ylabel="accuracy")
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.legend(loc="lower right")
    return figure
