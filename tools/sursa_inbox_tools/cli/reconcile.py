"""`sursa-inbox reconcile`."""

import json
from dataclasses import replace
from datetime import datetime, timedelta

import click
from pydantic import TypeAdapter

from sursa_inbox import clock, wiring
from sursa_inbox.errors import InboxError
from sursa_inbox.model.window import FEED_KEEPS, Window
from sursa_inbox.recovery.reconcile import Report, Request
from sursa_inbox_tools.cli.options import WHEN, dry_run_option, json_option, with_stack
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import moment

COUNTS = ("seen", "known", "recovered", "out_of_scope", "withheld", "unreadable")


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
    if since and since < clock.now() - FEED_KEEPS - timedelta(minutes=1):
        say("Sursa's feed keeps 30 days, so nothing older can be recovered.", err=True)
    report = run(stack, Request(since, dry_run))
    assert report.window is not None
    window, gap = report.window, report.gap
    counts = {name: window.counts.get(name, 0) for name in COUNTS}
    if as_json:
        missed = {"from": moment(gap.start), "to": moment(gap.end)} if gap else None
        span = {"from": moment(window.start), "to": moment(window.end)}
        click.echo(json.dumps(span | counts | {"gap": missed, "dry_run": dry_run}))
        return
    if window.end < window.start:
        say("There is nothing to read yet: the last 15 minutes are left to the deliveries.")
    else:
        say(f"Read the feed from {moment(window.start)} to {moment(window.end)}.")
    say(_tally(window) + (". Dry run: nothing was changed." if dry_run else "."))
    if counts["withheld"] and not dry_run:
        say(f"To see what was withheld, and why: sursa-inbox events --state withheld{stack.flags}")
    if gap:
        say(
            f"Gap: events from {moment(gap.start)} to {moment(gap.end)} had left the feed, and cannot be recovered."
        )


def run(stack: Stack, request: Request) -> Report:
    gap = None
    with progress() as show:
        show("Reading the feed")
        while (report := _slice(stack, request)).status != "done":
            if report.status == "off":
                raise InboxError(f"Recovery is off. {report.reason}")
            gap, request = gap or report.gap, replace(request, window=report.window)
            if report.status == "busy":
                show(f"{report.reason} Waiting for it.")
                clock.sleep(2)
            elif report.window:
                show(f"{'Releasing' if report.window.whole else 'Reading'}: {_tally(report.window)}")
    return replace(report, gap=gap or report.gap)


def _slice(stack: Stack, request: Request) -> Report:
    if stack.access.own_admin_key:
        return wiring.reconciler(stack.inbox, stack.access).reconcile(
            clock.now() + timedelta(seconds=request.seconds), request
        )
    payload = {"request": TypeAdapter(Request).dump_python(request, mode="json")}
    return TypeAdapter(Report).validate_python(stack.invoke("Reconciler", payload))


def _tally(window: Window) -> str:
    shown = (name for name in COUNTS if name != "unreadable" or window.counts.get(name))
    return ", ".join(f"{window.counts.get(name, 0):,} {name.replace('_', ' ')}" for name in shown)
