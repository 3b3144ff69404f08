"""The look that every figure shares."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import matplotlib as mpl
from cycler import cycler
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

BLUE, RED, INK, GREY = "#2a6fb0", "#c8452f", "#1d2430", "#8a919c"
PALETTE = (BLUE, RED, "#3b9160", "#d08a1d", "#7d5ba6", "#2a9daf", GREY, "#b0588c")

_STYLE: Any = {
    "text.parse_math": False,  # A dollar sign in a user's name is not mathematics.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "font.size": 9.5,
    "legend.frameon": False,
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw inside this block, or in a function that it decorates."""
    with mpl.rc_context(_STYLE):
        yield


def captioned(caption: str, width: float, height: float) -> Figure:
    """An empty figure, sized in inches. Its label is the caption that a report shows."""
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.set_label(caption)
    return figure


def logarithmic(axes: Axes, which: Literal["x", "y"]) -> None:
    """A logarithmic axis with plain labels, since the usual ones are mathematics and would show as its source."""
    axes.set(**{f"{which}scale": "log"})
    axis = axes.xaxis if which == "x" else axes.yaxis
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(LogFormatter())
