"""Text for a terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from shutil import get_terminal_size

import click


def plain(text: object) -> str:
    """One line in which nothing acts on the terminal: control and direction characters show as escapes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def plain_lines(text: str, indent: str = "") -> str:
    return "\n".join(indent + plain(line) for line in text.split("\n"))


def say(text: str = "", *, err: bool = False) -> None:
    click.echo(plain_lines(text), err=err)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yields a call that shows how far the work is: in place on a terminal, else as a line now and then."""
    live = sys.stderr.isatty()
    shown_at = float("-inf") if live else time.monotonic() - 3  # short work needs no line

    def show(text: str) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= (0.1 if live else 5):
            shown_at = time.monotonic()
            text = plain(text)
            click.echo(
                f"\r\x1b[K{text[: get_terminal_size().columns - 1]}" if live else text, err=True, nl=not live
            )

    try:
        yield show
    finally:
        if live:
            click.echo("\r\x1b[K", err=True, nl=False)
