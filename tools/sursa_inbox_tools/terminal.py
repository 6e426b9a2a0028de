"""Text for a terminal. rich is imported on use, so that a command which draws nothing starts sooner."""

import sys
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from io import TextIOWrapper
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from rich.console import Console

UNLIMITED_WIDTH = 100_000
SECONDS_BETWEEN_LINES = 5
SECONDS_BEFORE_FIRST_LINE = 2  # short work needs no line


def escape_unencodable() -> None:
    """Show a letter that the terminal's encoding lacks as an escape, as Python does on standard error."""
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def plain(text: object) -> str:
    """One line in which nothing acts on the terminal: control and direction characters show as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def plain_lines(text: str, indent: str = "") -> str:
    return "\n".join(indent + plain(line) for line in text.split("\n"))


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(plain_lines(text), err=err)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[str]], *, right_aligned: Collection[str] = ()
) -> None:
    """No cell is cut: it wraps on a narrow terminal, and a pipe gets each row as one line."""
    from rich.table import Table

    grid = Table(box=None, pad_edge=False)
    for header in headers:
        grid.add_column(header, justify="right" if header in right_aligned else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(plain, row))
    _console(stderr=False).print(grid)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yields a callback that shows how far the work is: in place on a terminal, else as an occasional line."""
    if not sys.stderr.isatty():
        yield _occasional_lines()
        return
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("line")  # ASCII, which every terminal has
    # Redirected, a piped stdout would end up on the terminal.
    with Live(spinner, console=_console(stderr=True), transient=True, redirect_stdout=False):
        yield lambda text: spinner.update(text=Text(plain(text)))


def _occasional_lines() -> Callable[[str], None]:
    next_at = time.monotonic() + SECONDS_BEFORE_FIRST_LINE

    def report(text: str) -> None:
        nonlocal next_at
        if time.monotonic() >= next_at:
            next_at = time.monotonic() + SECONDS_BETWEEN_LINES
            click.echo(plain(text), err=True)

    return report


def _console(*, stderr: bool) -> "Console":
    from rich.console import Console

    on_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    return Console(
        stderr=stderr,
        force_terminal=on_terminal,
        width=None if on_terminal else UNLIMITED_WIDTH,
        markup=False,
        highlight=False,
        emoji=False,
    )
