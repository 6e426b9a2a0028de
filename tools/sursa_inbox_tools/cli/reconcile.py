"""`sursa-inbox reconcile`."""

import json
from contextlib import nullcontext
from datetime import datetime

import click

from sursa_inbox import clock
from sursa_inbox_tools.cli.options import (
    WHEN,
    dry_run_option,
    json_option,
    reason_option,
    recording,
    with_stack,
)
from sursa_inbox_tools.operations import blind_spans
from sursa_inbox_tools.operations import reconcile as operation
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import moment


@click.command()
@click.option(
    "--since", type=WHEN, help="Also read from this date or time (UTC), or this far back, as in 30d."
)
@click.option(
    "--trust-scope",
    is_flag=True,
    help="With --since: also take events that Sursa made no delivery for, if they seem to be in scope.",
)
@click.option("--until", type=WHEN, help="With --trust-scope: trust the scope only up to this time.")
@reason_option
@dry_run_option
@json_option
@with_stack
def reconcile(
    stack: Stack,
    since: datetime | None,
    trust_scope: bool,
    until: datetime | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Read Sursa's feed from the checkpoint, and give your consumers the events that no delivery brought.

    The last 15 minutes are left to the deliveries. With SURSA_ADMIN_KEY set, the feed is read from this
    machine; otherwise by the stack's reconciler.

    An event is taken if Sursa lists a delivery of it to your endpoint. History from before `connect` has
    none, and needs --trust-scope, which may also bring in what Sursa hid from the endpoint at the time.

    \b
    Examples:
      sursa-inbox reconcile
      sursa-inbox reconcile --since 30d --trust-scope --dry-run
    """
    if since and since > clock.now():
        raise click.BadParameter(f"{moment(since)} is in the future", param_hint="--since")
    if trust_scope and not since:
        raise click.UsageError("--trust-scope needs --since, to say from when the scope is trusted.")
    if until and not trust_scope:
        raise click.UsageError("--until ends the span of --trust-scope. Give both, or leave it out.")
    if until and since and until < since:
        raise click.BadParameter(f"{moment(until)} is before --since", param_hint="--until")
    plan = operation.plan(stack, since, dry_run=dry_run, trust_scope=trust_scope, until=until)
    if plan.starts_before_feed:
        say("Sursa's feed keeps 30 days, so nothing older can be recovered.", err=True)
    with nullcontext() if dry_run else recording(Intent("reconcile", plan.summary)), progress() as report:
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
    if window.reads_failed:
        say(
            "Some events stay withheld because their objects could not be read. Store a reader key that may "
            f"read them (sursa-inbox connect{stack.flags}), or wait if Sursa is failing, and run this again."
        )
    for blind in result.possible_losses:
        say(blind_spans.in_words(blind_spans.view(blind, stack.flags)))
    if gap:
        say(f"Gap: events from {gap['from']} to {gap['to']} had left the feed, and cannot be recovered.")
