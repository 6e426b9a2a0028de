"""Following a job, and `sursa-inbox cancel`."""

import click

from sursa_inbox.model.lanes.job import Job
from sursa_inbox_tools.cli import options
from sursa_inbox_tools.operations import cancel as cancel_operation
from sursa_inbox_tools.operations import job_work
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.pause import is_paused
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say


def note_if_paused(stack: Stack, consumer: str) -> None:
    if is_paused(stack, consumer):
        label = stack.consumer(consumer).label
        say(f"{label} is paused, so nothing runs until: sursa-inbox resume {label}{stack.flags}")


def follow_job(stack: Stack, job: Job, requested_rate: float, *, detach: bool) -> None:
    if job.rate != requested_rate:
        say(
            f"The same job is running already, at {job.rate:g} events a second. For another rate, cancel it first."
        )
    say(f"Job {job.id} goes on if you stop this command. To end it: sursa-inbox cancel {job.id}{stack.flags}")
    if detach:
        return
    with progress() as report:
        found = job_work.wait(stack, job, report)
    ending = (
        "was cancelled"
        if found["cancelled"]
        else "has ended"
        if found["ended"]
        else "goes on without this command"
    )
    say(f"Job {job.id} {ending}: {job_work.in_words(found)}.")
    if found["why"] and not found["ended"]:
        say(f"Why: {found['why']}.")
    if found["left"].keys() - {"stopped", "begun"}:
        say(f"To see what is left: sursa-inbox lanes --consumer {found['consumer']}{stack.flags}")


@click.command()
@click.argument("job_id", metavar="JOB", type=options.NAME)
@options.reason_option
@options.dry_run_option
@options.yes_option
@options.with_stack
def cancel(stack: Stack, job_id: str, dry_run: bool, yes: bool) -> None:
    """End a job. An object that it has started on is finished, so that no copy is left at an old state.

    \b
    Example:
      sursa-inbox cancel replay-1a2b3c4d
    """
    plan = cancel_operation.plan(stack, job_id)
    if isinstance(plan, NothingToDo):
        say(plan.message)
    elif options.agreed(plan.summary, yes=yes, dry_run=dry_run):
        with options.recording(plan.intent):
            done = cancel_operation.apply(plan)
        say("Cancelled." if done.counts == plan.counts else f"Cancelled. {done.counts}")
