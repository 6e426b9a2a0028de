"""`sursa-inbox replay`."""

from datetime import datetime

import click

from sursa_inbox.errors import InboxError
from sursa_inbox.model.lanes.job import Job
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.jobs import follow_job, note_if_paused
from sursa_inbox_tools.operations import replay as replay_operation
from sursa_inbox_tools.operations.jobs import default_rate
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.selection import Selection
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count

SHOWN_REFUSALS = 10


@click.command()
@click.argument("event_id", metavar="[ID]", type=options.NAME, required=False)
@options.target_option
@options.with_selection
@click.option(
    "--handled-since", type=options.WHEN, help="Last handled, or missed, by this consumer from then on."
)
@click.option("--handled-until", type=options.WHEN, help="Last handled, or missed, by it up to then.")
@options.rate_option
@options.detach_option
@options.reason_option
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
    rate: float | None,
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
    # An unset shell variable must not turn into a replay of everything.
    if "" in (event_id, selection.text):
        raise click.UsageError(f"{'The ID' if event_id == '' else '--text'} is empty. Nothing was replayed.")
    rate = rate or default_rate(stack)
    options.check_span(handled_since, handled_until)
    if event_id and (selection != Selection() or handled_since or handled_until):
        raise click.UsageError("Give an event's ID or filters, not both.")
    if event_id:
        plan = replay_operation.plan_one(stack, consumer, event_id)
    else:
        with progress() as report:
            plan = replay_operation.plan(
                stack,
                consumer,
                selection,
                rate,
                report,
                handled_since=handled_since,
                handled_until=handled_until,
                preview=dry_run,
            )
    if isinstance(plan, NothingToDo):
        say(plan.message)
        return
    for refusal in plan.refusals[:SHOWN_REFUSALS]:
        say(f"Refused: {refusal}", err=True)
    if plan.tasks and options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent):
            sent = replay_operation.apply(plan)
        if isinstance(sent, Job):
            follow_job(stack, sent, rate, detach=detach)
        else:
            say(f"Sent as {sent.id}. To see how it went: sursa-inbox show {sent.events[0]}{stack.flags}")
        note_if_paused(stack, plan.consumer)
    if plan.refusals:
        raise InboxError(f"The replay was refused on {count(len(plan.refusals), 'object')}.")
