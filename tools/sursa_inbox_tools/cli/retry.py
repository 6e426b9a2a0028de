"""`sursa-inbox retry` and `skip`."""

import click

from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.jobs import follow_job, note_if_paused
from sursa_inbox_tools.operations import retry as retry_operation
from sursa_inbox_tools.operations import retry_all as retry_all_operation
from sursa_inbox_tools.operations import skip as skip_operation
from sursa_inbox_tools.operations.jobs import default_rate
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say


@click.command()
@click.argument("event_id", metavar="[ID]", type=options.NAME, required=False)
@click.option(
    "--all", "everything", is_flag=True, help="Every lane of the consumer that is parked or retrying."
)
@click.option(
    "--accept-gone",
    is_flag=True,
    help="With --all: believe Sursa where an object looks gone and no event explains it.",
)
@click.option(
    "--cause",
    type=options.NAME,
    metavar="KEY",
    help="With --all: only the group that `lanes` gives this key.",
)
@options.target_option
@options.rate_option
@options.detach_option
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def retry(
    stack: Stack,
    event_id: str | None,
    everything: bool,
    accept_gone: bool,
    cause: str | None,
    consumer: str,
    rate: float | None,
    detach: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    """Give a parked or retrying event all its attempts again, starting now. Those behind it follow.

    \b
    Examples:
      sursa-inbox retry evt_0123456789abcdef0123456789abcdef --consumer search-index
      sursa-inbox retry --all --consumer search-index --rate 2
      sursa-inbox retry --all --consumer search-index --cause 3f9a1c07
    """
    rate = rate or default_rate(stack)
    if bool(event_id) == everything:
        raise click.UsageError("Give an event's ID, or --all.")
    if event_id and cause is not None:
        raise click.UsageError("--cause goes with --all, in place of an ID.")
    name = stack.recorded_consumer(consumer).name
    if event_id:
        _retry_one(stack, name, event_id, dry_run, yes)
    else:
        _retry_all(stack, name, rate, accept_gone, cause, detach, dry_run, yes)
    note_if_paused(stack, name)


def _retry_one(stack: Stack, consumer: str, event_id: str, dry_run: bool, yes: bool) -> None:
    plan = retry_operation.plan(stack, consumer, event_id)
    if isinstance(plan, NothingToDo):
        say(plan.message)
    elif options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent):
            retry_operation.apply(plan)
        say(f"Sent. To see how it went: sursa-inbox show {plan.event.id}{stack.flags}")


def _retry_all(
    stack: Stack,
    consumer: str,
    rate: float,
    accept_gone: bool,
    cause: str | None,
    detach: bool,
    dry_run: bool,
    yes: bool,
) -> None:
    with progress() as report:
        plan = retry_all_operation.plan(stack, consumer, rate, report, accept_gone=accept_gone, cause=cause)
    if isinstance(plan, NothingToDo):
        say(plan.message)
    elif options.agreed("\n".join(filter(None, (plan.summary, plan.error))), yes=yes, dry_run=dry_run):
        with options.recording(plan.intent):
            job = retry_all_operation.apply(plan)
        follow_job(stack, job, rate, detach=detach)


@click.command()
@click.argument("event_id", metavar="ID", type=options.NAME)
@options.target_option
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def skip(stack: Stack, event_id: str, consumer: str, dry_run: bool, yes: bool) -> None:
    """Give an event the outcome `skipped` for one consumer, so that those behind it run. `replay` undoes it.

    \b
    Example:
      sursa-inbox skip evt_0123456789abcdef0123456789abcdef --consumer search-index
    """
    plan = skip_operation.plan(stack, consumer, event_id)
    if isinstance(plan, NothingToDo):
        say(plan.message)
    elif options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent):
            skip_operation.apply(plan)
        say(f"Sent. To see what is left: sursa-inbox lanes --consumer {plan.label}{stack.flags}")
