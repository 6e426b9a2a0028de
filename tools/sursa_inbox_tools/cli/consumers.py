"""`sursa-inbox pause`, `resume` and `retire`."""

import click

from sursa_inbox_tools.cli import options
from sursa_inbox_tools.cli.jobs import follow_job
from sursa_inbox_tools.operations import pause as pause_operation
from sursa_inbox_tools.operations import resume as resume_operation
from sursa_inbox_tools.operations import retire as retire_operation
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say

for_a_consumer = options.stacked(
    click.argument("consumer", type=options.NAME),
    options.reason_option,
    options.dry_run_option,
    options.yes_option,
    options.with_stack,
)


@click.command()
@for_a_consumer
def pause(stack: Stack, consumer: str, dry_run: bool, yes: bool) -> None:
    """Let CONSUMER's events wait, in order, until `resume`.

    A handler that is running finishes. None starts more than about two seconds after this returns.

    \b
    Example:
      sursa-inbox pause search-index
    """
    plan = pause_operation.plan(stack, consumer)
    if isinstance(plan, NothingToDo):
        say(plan.message)
        return
    # The count is for someone who has yet to decide. Otherwise the pause must not wait for it.
    decided = yes and not dry_run
    summary = plan.summary if decided else f"{plan.summary} {_waiting(plan)}"
    if options.agreed(summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent):
            pause_operation.apply(plan)
        say(
            f"Paused. No alarm rings for what waits, so remember: sursa-inbox resume {plan.label}{stack.flags}"
        )
        if decided:
            say(_waiting(plan))


def _waiting(plan: pause_operation.Plan) -> str:
    with progress() as report:
        return pause_operation.describe_waiting(plan, report)


@click.command()
@for_a_consumer
def resume(stack: Stack, consumer: str, dry_run: bool, yes: bool) -> None:
    """Let CONSUMER work through what has waited. A parked lane stays parked.

    \b
    Example:
      sursa-inbox resume search-index
    """
    with progress() as report:
        plan = resume_operation.plan(stack, consumer, report)
    if isinstance(plan, NothingToDo):
        say(plan.message)
    elif options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent):
            resume_operation.apply(plan)
        say(f"Resumed. To watch it catch up: sursa-inbox status{stack.flags}")


@click.command()
@for_a_consumer
def retire(stack: Stack, consumer: str, dry_run: bool, yes: bool) -> None:
    """Give the outcome `skipped` to every event that waits for CONSUMER, which must no longer be deployed.

    \b
    Example:
      sursa-inbox retire old-search
    """
    with progress() as report:
        plan = retire_operation.plan(stack, consumer, report)
    if isinstance(plan, NothingToDo):
        say(plan.message)
    elif options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent):
            job = retire_operation.apply(plan)
        follow_job(stack, job, retire_operation.RATE, detach=False)
