"""The one table of timings in the docs."""

from dataclasses import dataclass
from pathlib import Path

from benchmarks.processes import Process

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
HEADER = ("feature", "case", "via", "seconds", "peak MB", "tenfold", "best peer", "its seconds", "ratio")


@dataclass(frozen=True)
class Entry:
    """A row. `via` is "Python" or "command". `tenfold` names the case, of the same feature, at a tenth of the size."""

    feature: str
    case: str
    via: str = "Python"
    tenfold: str | None = None


class Unfinished:
    """What a peer returns when it was stopped."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_megabytes: float | None
    finished: bool

    @classmethod
    def of(cls, seconds, result):
        return cls(seconds, result.peak_megabytes if isinstance(result, Process) else None, result is not Unfinished)


def _figure(number):
    return f"{number:,.0f}" if number >= 10 else f"{number:#.2g}".removesuffix(".")


def _cells(entry, results):
    timings = results[entry]
    ours, cells = timings["mechopt"], dict.fromkeys(HEADER, "")
    cells |= {"feature": entry.feature, "case": entry.case, "via": entry.via, "seconds": _figure(ours.seconds)}
    if ours.peak_megabytes:
        cells["peak MB"] = _figure(ours.peak_megabytes)
    for other, its in results.items():
        if (other.feature, other.case, other.via) == (entry.feature, entry.tenfold, entry.via) and "mechopt" in its:
            cells["tenfold"] = f"{_figure(ours.seconds / its['mechopt'].seconds)}x"
    if peers := [name for name in timings if name != "mechopt"]:
        # A peer that was stopped when it passed another's time is not the best.
        best = min(peers, key=lambda name: (not timings[name].finished, timings[name].seconds))
        seconds, floor = timings[best].seconds, "" if timings[best].finished else "over "
        ratio = f"{floor}{_figure(seconds / ours.seconds)}x"
        cells |= {"best peer": best, "its seconds": floor + _figure(seconds)}
        cells["ratio"] = ratio if seconds >= 2 * ours.seconds else f"**{ratio}**"
    return cells.values()


def table_lines(results):
    rows = [HEADER, *(_cells(entry, results) for entry, timings in results.items() if "mechopt" in timings)]
    lines = [f"| {' | '.join(cells)} |" for cells in rows]
    return [lines[0], "|---" * len(HEADER) + "|", *lines[1:]]


def rewrite_docs(lines):
    """Replace the rows of each feature that ran, and keep the others in place."""
    page = PAGE.read_text(encoding="utf-8").splitlines()
    start = page.index(lines[0]) + 2
    end = next((k for k in range(start, len(page)) if not page[k].startswith("|")), len(page))
    features = {}
    for rows in (page[start:end], lines[2:]):
        features |= {name: [row for row in rows if _feature(row) == name] for name in map(_feature, rows)}
    page[start:end] = [row for rows in features.values() for row in rows]
    PAGE.write_text("\n".join(page) + "\n", encoding="utf-8")


def _feature(row):
    return row.split("|")[1]
