"""The one shape in which every result is shown."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10
from typing import TYPE_CHECKING, Any

from mechopt.files.disk import PathLike, replacing

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Page:
    """Plain text throughout. Whatever shows it does the escaping."""

    title: str
    summary: Sequence[str]
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str]
    text_columns: Sequence[str] = ()

    def numeric(self, column: int) -> bool:
        return column > 0 and self.header[column] != "basis" and self.header[column] not in self.text_columns


class Result(ABC):
    """What every verb returns."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""

    @abstractmethod
    def page(self) -> Page: ...

    def figures(self) -> dict[str, "Figure"]:
        """Matplotlib figures by name."""
        return {}

    def records(self) -> list[dict[str, Any]]:
        return [self.to_dict()]

    def to_dataframe(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.records())

    def save(self, path: PathLike) -> None:
        """Write `to_dataframe()` as CSV."""
        from mechopt.files.tables import write_csv

        write_csv(self.to_dataframe(), path)

    def save_report(self, path: PathLike) -> None:
        """Write one self-contained HTML page, with the figures."""
        from mechopt.report.html import render

        text = render(self.page(), self.figures(), whole=True)
        with replacing(path) as draft:
            draft.write_text(text, encoding="utf-8", errors="replace")

    def __repr__(self) -> str:
        from mechopt.report.terminal import as_text

        return as_text(self.page())

    def _repr_html_(self) -> str:
        from mechopt.report.html import render

        return render(self.page(), {}, whole=False)


def amount(value: float, error: float = 0.0, digits: int = 7) -> str:
    """A figure, and its standard error if it has one, to as many digits as that error allows."""
    if not error:
        return f"{value + 0.0:.{digits}g}"
    known = floor(log10(max(abs(value), error))) - floor(log10(error)) + 1
    shown = f"{value:#.{min(max(known, 2), digits)}g}".removesuffix(".")
    if "e+" in shown and abs(value) < 1e7:
        shown = f"{float(shown):.0f}"
    return f"{shown} ± {float(f'{error:.1g}'):g}"


def basis(error: float) -> str:
    return "estimate ± standard error" if error else "exact"
