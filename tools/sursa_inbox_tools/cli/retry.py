"""`sursa-inbox retry` and `skip`."""

import click

from sursa_inbox.errors import InboxError
from sursa_inbox.model.command import Action
from sursa_inbox.model.job import Task
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lane import BlockReason
from sursa_inbox.model.replay import is_event
from sursa_inbox.model.stored_event import StoredEvent
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.jobs import note_if_paused, run_job, send_command
from sursa_inbox_tools.operations.selection import find_event
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count

RETRIABLE = (BlockReason.PARKED, BlockReason.RETRYING, BlockReason.BREAKER_OPEN)


@click.command(short_help="Run a failed event again, now.")
@click.argument("event_id", metavar="[ID]", type=options.NAME, required=False)
@click.option(
    "--all", "everything", is_flag=True, help="Every lane of the consumer that is parked or retrying."
)
@options.target_option
@options.rate_option
@options.detach_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def retry(
    stack: Stack,
    event_id: str | None,
    everything: bool,
    consumer: str,
    rate: float,
    detach: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Give a parked or retrying event all its attempts again, starting now. Those behind it follow.

    \b
    Examples:
      sursa-inbox retry evt_0123456789abcdef0123456789abcdef --consumer search-index
      sursa-inbox retry --all --consumer search-index --rate 2
    """
    if bool(event_id) == everything:
        raise click.UsageError("Give an event's ID, or --all.")
    name = stack.consumer(consumer).name
    if event_id:
        _retry_one(stack, find_event(stack.inbox, event_id)[0], name, dry_run, yes)
        return
    tasks = []
    with progress() as show:
        for lane in Survey(stack.inbox).lanes(name):
            if lane.block and lane.block.reason in RETRIABLE:
                waiting = stack.inbox.history.count_waiting(lane.partition, name)
                tasks.append(Task(lane.partition, (lane.block.event,), max(waiting, 1)))
                show(f"Counting: {count(len(tasks), 'lane')}")
    if not tasks:
        say(f"Nothing of {name} is parked or retrying.")
    else:
        events = count(sum(task.weight for task in tasks), "event")
        plan = (
            f"Retry {count(len(tasks), 'lane')} of {name}, with {events} waiting, {rate:g} events a second."
        )
        if options.agreed(plan, yes=yes, dry_run=dry_run):
            run_job(stack, Action.RETRY, name, sorted(tasks, key=lambda task: task.partition), rate, detach)
    note_if_paused(stack, name)


def _retry_one(stack: Stack, event: StoredEvent, name: str, dry_run: bool, yes: bool) -> None:
    block = stack.inbox.lanes.get(event.partition, name).block
    if not _is_open(event, name):
        say(f"There is nothing to retry: {_closed(event, name)}. To run it again, use `replay`.")
    elif block and block.event != event.id:
        raise InboxError(
            f"{event.id} waits behind {block.event}, which is {block.reason}. Retry or skip that one."
        )
    elif not block or block.reason not in RETRIABLE:
        say(f"There is nothing to retry: {event.id} has not failed in {name}, and is waiting for its turn.")
    else:
        behind = stack.inbox.history.count_waiting(event.partition, name) - 1
        plan = f"Retry 1 event in {name}: {_words(event)}, with {max(behind, 0):,} behind it."
        if options.agreed(plan, yes=yes, dry_run=dry_run):
            send_command(stack, event.partition, name, Action.RETRY, (event.id,))
            say(f"Sent. To see how it went: sursa-inbox show {event.id}{stack.flags}")
    note_if_paused(stack, name)


@click.command(short_help="Let a consumer go on without an event.")
@click.argument("event_id", metavar="ID", type=options.NAME)
@options.target_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def skip(stack: Stack, event_id: str, consumer: str, dry_run: bool, yes: bool) -> None:
    """Give an event the outcome `skipped` for one consumer, so that those behind it run. `replay` undoes it.

    \b
    Example:
      sursa-inbox skip evt_0123456789abcdef0123456789abcdef --consumer search-index
    """
    name, event = stack.consumer(consumer).name, find_event(stack.inbox, event_id)[0]
    if not _is_open(event, name):
        say(f"There is nothing to skip: {_closed(event, name)}.")
        return
    lane = stack.inbox.lanes.get(event.partition, name)
    when = (
        f", when its turn comes behind {lane.block.event}"
        if lane.block and lane.block.event != event.id
        else ""
    )
    if lane.would_stay_behind_without(event):
        when += f". It is the newest of a replay, so {name} will be left with an older state of this object"
    if options.agreed(f"Skip 1 event in {name}: {_words(event)}{when}.", yes=yes, dry_run=dry_run):
        send_command(stack, event.partition, name, Action.SKIP, (event.id,))
        say(f"Sent. To see what is left: sursa-inbox lanes --consumer {name}{stack.flags}")


def _is_open(event: StoredEvent, name: str) -> bool:
    return name in event.waiting or (is_event(event) and event.awaits(name))


def _closed(event: StoredEvent, name: str) -> str:
    result = event.results.get(name)
    return f"{event.id} is {result.outcome} in {name}" if result else f"{event.id} was not given to {name}"


def _words(event: StoredEvent) -> str:
    return f"{event.id} ({event.type} on {object_name(event.partition)})"
