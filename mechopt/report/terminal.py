"""Pages and progress bars for a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from mechopt.formulations.errors import printable
from mechopt.report.page import Page
from mechopt.solvers.progress import Advance, listening


def show(page: Page, console: Console) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for position, name in enumerate(page.header):
        numeric = page.numeric(position)
        table.add_column(_plain(name), justify="right" if numeric else "left", no_wrap=numeric, overflow="fold")
    for row in page.rows:
        table.add_row(*map(_plain, row))
    console.print(_plain(page.title), style="bold", soft_wrap=True)
    console.print(*map(_plain, page.summary), sep="\n", soft_wrap=True)
    console.print(table)
    for note in page.notes:
        console.print(_plain(note), style="dim", soft_wrap=True)


def as_text(page: Page) -> str:
    console = Console(width=120, force_terminal=False, force_jupyter=False)
    with console.capture() as capture:
        show(page, console)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _plain(text: str) -> Text:
    """Neither markup nor control codes in a user's names may act."""
    return Text(printable(text))


@contextmanager
def show_progress() -> Iterator[None]:
    """Inside this block, solvers draw progress bars on standard error. In a log, each task is named once."""
    console, named = Console(stderr=True), set()
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=4)

    @contextmanager
    def draw(description: str, total: int | None) -> Iterator[Advance]:
        task = bars.add_task(description, total=total)
        try:
            yield lambda: bars.advance(task)
        finally:
            bars.remove_task(task)

    @contextmanager
    def log(description: str, total: int | None) -> Iterator[Advance]:
        # Short tasks stay silent, so that an error is the only line that a failed run prints.
        if (total or 0) > 100 and description not in named:
            named.add(description)
            console.print(f"{description} ...")
        yield lambda: None

    if console.is_terminal or console.is_jupyter:
        with bars, listening(draw):
            yield
    else:
        with listening(log):
            yield
