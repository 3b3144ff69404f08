"""A page in a terminal."""

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mechopt.formulations.errors import printable
from mechopt.report.page import Page

PLAIN_WIDTH = 160
"""Off a terminal, tables wrap only past this."""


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
    console = Console(width=PLAIN_WIDTH, force_terminal=False, force_jupyter=False)
    with console.capture() as capture:
        show(page, console)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _plain(text: str) -> Text:
    """Neither markup nor control codes in a user's names may act."""
    return Text(printable(text))
