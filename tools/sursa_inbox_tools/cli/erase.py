"""`sursa-inbox erase`."""

from dataclasses import replace
from operator import methodcaller

import click

from sursa_inbox.errors import InboxError
from sursa_inbox.model.command import Action
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.lane import Lane
from sursa_inbox.model.replay import oldest_first
from sursa_inbox.model.stored_event import OPEN, UNLOADED, StoredEvent
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.jobs import send_command
from sursa_inbox_tools.operations.selection import find_event
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count

UNDER_WAY = 100


@click.command(short_help="Remove the bodies and error messages of events, for good.")
@click.argument("event_id", metavar="[ID]", type=options.NAME, required=False)
@click.option(
    "--object", "subject", type=options.OBJECT, help="Every stored event of this object, as in card:c7."
)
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
    if bool(event_id) == bool(subject):
        raise click.UsageError("Give an event's ID, or --object TYPE:ID.")
    found = (
        stack.inbox.history.of_object(object_key(*subject))
        if subject
        else find_event(stack.inbox, event_id or "")
    )
    if not (records := [replace(record, body=None) for record in found]):
        raise InboxError("No event of that object is stored. An id is matched exactly, letter case included.")
    if event_id:
        _check_replays(stack, records[0])
    plan = f"Erase {count(len(records), 'event')}. This cannot be undone."
    if unfinished := sum(record.state in OPEN and not record.erased for record in records):
        plan += f" Unfinished, and so to be skipped: {unfinished:,}."
    if not options.agreed(plan, yes=yes, dry_run=dry_run):
        return
    with progress() as show:
        for number, record in enumerate(records):
            show(f"Erased {number:,} of {len(records):,}")
            stack.inbox.events.erase(record)
    _erase_from_lanes(stack, records)
    say(f"Erased {count(len(records), 'event')}.")


def _check_replays(stack: Stack, event: StoredEvent) -> None:
    for lane in stack.inbox.lanes.of(event.partition).values():
        if lane.would_stay_behind_without(event) and not event.erased:
            raise InboxError(
                f"A replay in {lane.consumer} has yet to reach this event, and without it would end on an older "
                "state. Let it finish, or skip the event, or erase the whole object."
            )


def _erase_from_lanes(stack: Stack, records: list[StoredEvent]) -> None:
    erased = {record.id for record in records}
    # A handler may be running on the oldest of these, even for a consumer that has no lane yet.
    running = {
        record.id for record in oldest_first(each for each in records if each.state in OPEN)[:UNDER_WAY]
    }
    for partition in sorted({record.partition for record in records}):
        lanes = {name: Lane(partition, name) for name in (stack.catalog.specs if running else ())}
        for lane in (lanes | stack.inbox.lanes.of(partition)).values():
            if lane.consumer != UNLOADED and (events := tuple(sorted(lane.mentions() & erased | running))):
                stack.inbox.lanes.change(lane, methodcaller("without_messages", *events))
                # The processor does so again after any attempt that is under way, and lets the lane go on.
                send_command(stack, partition, lane.consumer, Action.ERASE, events)
