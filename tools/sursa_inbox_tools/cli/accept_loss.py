"""`sursa-inbox accept-loss`."""

from datetime import datetime

import click

from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import accept_loss as operation
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say


@click.command("accept-loss")
@click.argument("event_ids", metavar="[ID]...", type=options.NAME, nargs=-1)
@options.filter_option(
    "--since", type=options.WHEN, help="A whole span: created from this date or time (UTC), or this far back."
)
@options.filter_option("--until", type=options.WHEN, help="Created before then.  [default: now]")
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def accept_loss(
    stack: Stack,
    event_ids: tuple[str, ...],
    since: datetime | None,
    until: datetime | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Stop events that are missing, or may be lost, from failing `audit` and ringing. It needs --reason.

    A span also covers its missing receipts, and losses in it that are found later. It never covers a
    forgery or unfinished work. An accepted event still runs if it can be brought in after all.

    \b
    Examples:
      sursa-inbox accept-loss evt_0123456789abcdef0123456789abcdef --reason "deleted from the index by hand"
      sursa-inbox accept-loss --since 2026-11-01 --until 2026-11-04 --reason "mirrors were synced" --dry-run
    """
    if event_ids and (since or until):
        raise click.UsageError("Give events' IDs or a span, not both.")
    if not (event_ids or since):
        raise click.UsageError(
            "Give events' IDs, or a span with --since. `sursa-inbox audit` lists the losses."
        )
    if not click.get_current_context().meta[options.REASON]:
        raise click.UsageError('Say why the loss is acceptable, as in: --reason "mirrors were synced".')
    plan = operation.plan_span(stack, since, until) if since else operation.plan_events(stack, event_ids)
    if isinstance(plan, NothingToDo):
        say(plan.message)
    elif options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent), progress() as report:
            operation.apply(plan, report)
        say(
            "Accepted. If no other loss is open, the PossibleLoss alarm ends after the reconciler's next run."
        )
