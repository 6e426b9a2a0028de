"""`sursa-inbox actions`."""

import json
from datetime import datetime

import click

from sursa_inbox_tools import explanations
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import actions as operation
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import plain, plain_lines, say


@click.command()
@click.option("--since", type=options.WHEN, help="From this date or time (UTC), or this far back, as in 7d.")
@click.option("--until", type=options.WHEN, help="Up to then.")
@options.json_option
@options.with_stack
def actions(stack: Stack, since: datetime | None, until: datetime | None, as_json: bool) -> None:
    """List the changes that operators made with the command or the console, newest first.

    Records are kept for 400 days, or as long as events if that is longer.

    \b
    Examples:
      sursa-inbox actions --since 7d
      sursa-inbox actions --json | jq 'select(.what == "erase")'
    """
    options.check_span(since, until)
    found = False
    for action in operation.listed(stack, since, until):
        found = True
        click.echo(json.dumps(action) if as_json else in_words(action))
    if not found:
        say(f"No change is recorded{' in that span' if since or until else ''}.", err=True)


def in_words(action: View) -> str:
    outcome = explanations.ACTION_OUTCOMES.get(action["outcome"], action["outcome"])
    work = f" {action['work']}" if action["work"] else ""
    lines = [
        plain(f"{action['at']}  {action['what']} by {action['who']}  ({action['face']}, {outcome}){work}"),
        plain_lines(action["summary"], "    "),
        action["reason"] and plain(f"    Reason: {action['reason']}"),
    ]
    return "\n".join(filter(None, lines))
