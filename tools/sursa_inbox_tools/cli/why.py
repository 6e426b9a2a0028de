"""`sursa-inbox why`."""

import json
import shutil
import sys
import textwrap
from dataclasses import asdict
from datetime import datetime

import click

from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import why as operation
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import UNLIMITED_WIDTH, plain, progress

INDENT = "    "


@click.command()
@click.argument("subject", metavar="TYPE:ID", type=options.OBJECT)
@click.option("--since", type=options.WHEN, help="Search Sursa's feed back to then, however long that takes.")
@options.json_option
@options.with_stack
def why(stack: Stack, subject: tuple[str, str], since: datetime | None, as_json: bool) -> None:
    """Show where an object stands for each consumer, what Sursa's feed has that the inbox lacks, and what to do.

    The feed cannot be asked for one object, so by default it is searched only as far back as takes a moment.

    \b
    Examples:
      sursa-inbox why card:c7
      sursa-inbox why card:c7 --since 30d
    """
    print_answer(stack, subject, since, as_json=as_json)


def print_answer(
    stack: Stack, subject: tuple[str, str], since: datetime | None = None, *, as_json: bool
) -> None:
    with progress() as report:
        report("Asking the inbox and Sursa")
        lines = operation.explain(stack, subject, since)
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else UNLIMITED_WIDTH
    for line in lines:
        if as_json:
            click.echo(json.dumps(asdict(line)))
            continue
        click.echo(click.style(plain(line.about), bold=True) + plain(f": {line.state}"))
        wrapped = textwrap.wrap(
            plain(line.text), width - len(INDENT), break_long_words=False, break_on_hyphens=False
        )
        click.echo(
            "\n".join(INDENT + each for each in [*wrapped, *[plain(f"Next: {line.next}")] * bool(line.next)])
        )
