"""`sursa-inbox replay`."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

import click

from sursa_inbox.consumers.calls import Spec
from sursa_inbox.errors import InboxError
from sursa_inbox.model.command import Action
from sursa_inbox.model.replay import why_not_replayable
from sursa_inbox.model.stored_event import StoredEvent
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.jobs import note_if_paused, run_job, send_command
from sursa_inbox_tools.operations.selection import Selection, find_event
from sursa_inbox_tools.replaying import plan_replay
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count

SHOWN_REFUSALS = 10


@click.command(short_help="Run events again, or give a new consumer its history.")
@click.argument("event_id", metavar="[ID]", type=options.NAME, required=False)
@options.target_option
@options.with_selection
@click.option("--handled-since", type=options.WHEN, help="Last handled by this consumer from then on.")
@click.option("--handled-until", type=options.WHEN, help="Last handled by it up to then.")
@options.rate_option
@options.detach_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def replay(
    stack: Stack,
    event_id: str | None,
    consumer: str,
    selection: Selection,
    handled_since: datetime | None,
    handled_until: datetime | None,
    rate: float,
    detach: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Run stored events in one consumer, oldest first on each object. Without ID or filters: all that it takes.

    A late="skip" consumer runs from the first chosen event through the object's newest, so that it does not
    end on an old state.

    \b
    Examples:
      sursa-inbox replay evt_0123456789abcdef0123456789abcdef --consumer search-index
      sursa-inbox replay --consumer search-index --handled-since 3h --handled-until 20m
      sursa-inbox replay --consumer new-consumer --rate 20
    """
    options.check_span(handled_since, handled_until)
    if event_id and (selection != Selection() or handled_since or handled_until):
        raise click.UsageError("Give an event's ID or filters, not both.")
    spec = stack.consumer(consumer)
    jobs = (
        job for job in stack.inbox.jobs.running() if (job.action, job.consumer) == (Action.REPLAY, spec.name)
    )
    if not (event_id or dry_run) and (
        job := next(jobs, None)
    ):  # or a repeated command would run events twice
        raise InboxError(
            f"{job.id} is still replaying in {spec.name}, and has started {job.started:,} of {job.total:,}. Let it "
            f"end, or: sursa-inbox cancel {job.id}{stack.flags}"
        )
    records = (
        [_named(stack, spec, event_id)]
        if event_id
        else _filtered(stack, spec, selection, handled_since, handled_until)
    )
    with progress() as show:
        plan = plan_replay(stack.inbox, spec, records, (lambda _: None) if event_id else show)
    for refusal in plan.refusals[:SHOWN_REFUSALS]:
        say(f"Refused: {refusal}", err=True)

    if plan.tasks:
        newer = plan.events - plan.chosen
        words = f"Replay {count(plan.events, 'event')} on {count(plan.objects, 'object')} in {spec.name}"
        words += (
            f": {plan.chosen:,} chosen, and {newer:,} newer so that it ends on the newest."
            if newer > 0
            else "."
        )
        if options.agreed(words, yes=yes, dry_run=dry_run):
            if event_id:
                [task] = plan.tasks
                name = send_command(stack, task.partition, spec.name, Action.REPLAY, task.events)
                say(f"Sent as {name}. To see how it went: sursa-inbox show {task.events[0]}{stack.flags}")
            else:
                run_job(stack, Action.REPLAY, spec.name, plan.tasks, rate, detach)
            note_if_paused(stack, spec.name)
    elif not plan.refusals:
        say(f"No stored event that {spec.name} takes, and has had its turn at, matches.")
    if plan.refusals:
        raise InboxError(f"The replay was refused on {count(len(plan.refusals), 'object')}.")


def _named(stack: Stack, spec: Spec, event_id: str) -> StoredEvent:
    event = find_event(stack.inbox, event_id)[0]
    if reason := why_not_replayable(event, spec.name):
        raise InboxError(f"{event.id} cannot be replayed: {reason}.")
    if not spec.takes(event.type, event.partition):
        raise InboxError(f"{spec.name} does not take {event.type}.")
    return event


def _filtered(
    stack: Stack, spec: Spec, selection: Selection, first: datetime | None, last: datetime | None
) -> Iterable[StoredEvent]:
    def handled_then(record: StoredEvent) -> bool:
        result = record.results.get(spec.name)
        return result is not None and (first or result.at) <= result.at <= (last or result.at)

    # Nothing is handled before it is received. And an outcome that is asked for is this consumer's.
    until = min(filter(None, (selection.until, last)), default=None)
    whose = spec.name if selection.state and selection.state != "closed" else None
    records = replace(selection, until=until, consumer=whose).events(stack.inbox)
    return filter(handled_then, records) if first or last else records
