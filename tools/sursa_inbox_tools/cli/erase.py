"""`sursa-inbox erase`."""

import click

from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import erase as erase_operation
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count


@click.command(short_help="Remove the bodies and error messages of events, for good.")
@click.argument("event_id", metavar="[ID]", type=options.NAME, required=False)
@click.option(
    "--object", "subject", type=options.OBJECT, help="Every stored event of this object, as in card:c7."
)
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def erase(
    stack: Stack, event_id: str | None, subject: tuple[str, str] | None, dry_run: bool, yes: bool
) -> None:
    """Remove bodies, in S3 too, and handlers' error messages. The ids stay, so the feed cannot bring them back.

    An erased event that has yet to run is skipped. The table's backups keep what it held for up to 35 days.

    \b
    Examples:
      sursa-inbox erase evt_0123456789abcdef0123456789abcdef
      sursa-inbox erase --object card:c7 --dry-run
    """
    if event_id and not subject:
        plan = erase_operation.plan(stack, event_id)
    elif subject and not event_id:
        plan = erase_operation.plan_object(stack, *subject)
    else:
        raise click.UsageError("Give an event's ID, or --object TYPE:ID.")
    if options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        named, counts = [plan.events[0].id] if event_id else [], {"events": len(plan.events)}
        with options.recording(plan.summary, events=named, counts=counts), progress() as report:
            erase_operation.apply(plan, report)
        say(f"Erased {count(len(plan.events), 'event')}.")
