"""`sursa-inbox reconcile`."""

import json
from datetime import datetime

import click

from sursa_inbox import clock
from sursa_inbox_tools.cli.options import WHEN, dry_run_option, json_option, with_stack
from sursa_inbox_tools.operations import reconcile as operation
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import moment


@click.command(short_help="Read Sursa's feed now, and recover what is missing.")
@click.option(
    "--since", type=WHEN, help="Also read from this date or time (UTC), or this far back, as in 30d."
)
@dry_run_option
@json_option
@with_stack
def reconcile(stack: Stack, since: datetime | None, dry_run: bool, as_json: bool) -> None:
    """Read Sursa's feed from the checkpoint, and give your consumers the events that no delivery brought.

    The last 15 minutes are left to the deliveries. With SURSA_ADMIN_KEY set, the feed is read from this
    machine; otherwise by the stack's reconciler.

    \b
    Examples:
      sursa-inbox reconcile
      sursa-inbox reconcile --since 30d --dry-run
    """
    if since and since > clock.now():
        raise click.BadParameter(f"{moment(since)} is in the future", param_hint="--since")
    plan = operation.plan(stack, since, dry_run=dry_run)
    if plan.starts_before_feed:
        say("Sursa's feed keeps 30 days, so nothing older can be recovered.", err=True)
    with progress() as report:
        result = operation.apply(plan, report)
    window, counts = result.window, result.counts
    gap = {"from": moment(result.gap[0]), "to": moment(result.gap[1])} if result.gap else None
    if as_json:
        span = {"from": moment(window.start), "to": moment(window.end)}
        click.echo(json.dumps(span | counts | {"gap": gap, "dry_run": dry_run}))
        return
    if window.end < window.start:
        say("There is nothing to read yet: the last 15 minutes are left to the deliveries.")
    else:
        say(f"Read the feed from {moment(window.start)} to {moment(window.end)}.")
    say(operation.tally(window) + (". Dry run: nothing was changed." if dry_run else "."))
    if counts["withheld"] and not dry_run:
        say(f"To see what was withheld, and why: sursa-inbox events --state withheld{stack.flags}")
    if gap:
        say(f"Gap: events from {gap['from']} to {gap['to']} had left the feed, and cannot be recovered.")
