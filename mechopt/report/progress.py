"""Progress on standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Timer

from mechopt.solvers.progress import Advance, listening

_SILENT_SECONDS = 5.0


@contextmanager
def show_progress() -> Iterator[None]:
    """Inside this block, solvers draw progress bars on standard error. In a log, each task is named once."""
    with _bars() if sys.stderr.isatty() or "ipykernel" in sys.modules else _log():
        yield


@contextmanager
def _bars() -> Iterator[None]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4)

    @contextmanager
    def draw(description: str, total: int | None) -> Iterator[Advance]:
        task = bars.add_task(description, total=total)
        try:
            yield lambda: bars.advance(task)
        finally:
            bars.remove_task(task)

    with bars, listening(draw):
        yield


@contextmanager
def _log() -> Iterator[None]:
    named = set()

    def name(description: str) -> None:
        if description not in named:
            named.add(description)
            sys.stderr.write(f"{description} ...\n")

    @contextmanager
    def log(description: str, total: int | None) -> Iterator[Advance]:
        # Short tasks stay silent, so that an error is the only line that a failed run prints.
        if (total or 0) > 100:
            name(description)
        timer = Timer(_SILENT_SECONDS, name, [description])
        timer.start()
        try:
            yield lambda: None
        finally:
            timer.cancel()

    with listening(log):
        yield
