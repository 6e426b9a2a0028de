"""`sursa-inbox erase`."""

from dataclasses import replace
from pathlib import Path

import click

from sursa_inbox.errors import InboxError
from sursa_inbox_tools import parse
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import erase as erase_operation
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.selection import Selection
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import plain, progress, say
from sursa_inbox_tools.wording import count

SHOWN_NOT_FOUND = 10


@click.command()
@click.argument("event_id", metavar="[ID]", type=options.NAME, required=False)
@options.with_selection
@options.filter_option(
    "--consumer", type=options.NAME, help="Events that this consumer was given. They go for all."
)
@options.filter_option(
    "--ids-from",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A file with an event's id, or an object as TYPE:ID, on each line.",
)
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def erase(
    stack: Stack,
    event_id: str | None,
    selection: Selection,
    consumer: str | None,
    ids_from: Path | None,
    dry_run: bool,
    yes: bool,
) -> None:
    """Remove bodies, in S3 too, and handlers' error messages. The ids stay, so the feed cannot bring them back.

    It takes one ID, or the filters of `events`, all of which must hold. An object with no other filter is
    erased as a whole, which covers earlier events that have yet to come.

    An erased event that has yet to run is skipped. The table's backups keep what it held for up to 35 days.

    \b
    Examples:
      sursa-inbox erase evt_0123456789abcdef0123456789abcdef
      sursa-inbox erase --object card:c7 --dry-run
      sursa-inbox erase --text ana@example.com --reason "request 4711"
      sursa-inbox erase --ids-from request.txt
    """
    selection = replace(selection, consumer=consumer)
    filtered = selection != Selection() or ids_from is not None
    if event_id is not None and filtered:
        raise click.UsageError("Give an event's ID or filters, not both.")
    if event_id:
        plan = erase_operation.plan(stack, event_id)
    elif not filtered:
        raise click.UsageError("Give an event's ID, or --object TYPE:ID, --ids-from FILE or another filter.")
    else:
        with progress() as report:
            plan = erase_operation.plan_many(
                stack, selection, _listed(ids_from) if ids_from else None, report
            )
    if isinstance(plan, NothingToDo):
        say(plan.message)
        return
    for name in plan.not_found[:SHOWN_NOT_FOUND]:
        click.echo(plain(f"Not stored: {name}"), err=True)
    if plan.is_empty:
        say("No event matches, so nothing was erased.")
    elif options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent), progress() as report:
            erase_operation.apply(plan, report)
        say(f"Erased {count(len(plan.events), 'event')}.")
    if plan.not_found:
        raise InboxError(
            f"Nothing is stored for {count(len(plan.not_found), 'id')} in the file: expired, or mistyped. "
            "An object is written as TYPE:ID."
        )


def _listed(path: Path) -> list[str | tuple[str, str]]:
    try:
        return parse.read_events_and_objects(path)
    except ValueError as error:
        raise click.BadParameter(plain(error), param_hint="--ids-from") from None
