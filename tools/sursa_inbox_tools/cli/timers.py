"""`sursa-inbox timers`."""

import json
import sys
from itertools import islice

import click

from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.look import SCREENFUL, consumer_option
from sursa_inbox_tools.operations import timers as operation
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import plain, say, table

COLUMNS = ("due", "consumer", "name", "object", "event", "state")


@click.command()
@consumer_option
@click.option("--object", "subject", type=options.OBJECT, help="Only this object's, as in question:q7.")
@options.json_option
@options.with_stack
def timers(stack: Stack, consumer: str | None, subject: tuple[str, str] | None, as_json: bool) -> None:
    """List the timers that have not fired yet. `skip` cancels an event's.

    \b
    Examples:
      sursa-inbox timers
      sursa-inbox timers --object question:q7
      sursa-inbox timers --consumer desk --json
    """
    found = operation.waiting(stack, consumer, subject)
    if as_json:
        for timer in found:
            click.echo(json.dumps(timer))
        return None
    shown = sorted(islice(found, SCREENFUL if sys.stdout.isatty() else None), key=lambda each: each["due"])
    if not shown:
        return say("No timer is set.", err=True)
    table([name.upper() for name in COLUMNS], ([timer[name] for name in COLUMNS] for timer in shown))
    for note in dict.fromkeys("{consumer}, {name}: {why}.".format_map(each) for each in shown if each["why"]):
        click.echo(plain(note), err=True)
    if next(found, None):
        say(f"Those are the first {SCREENFUL}. For all, pipe this command or add --json.", err=True)
    return None
