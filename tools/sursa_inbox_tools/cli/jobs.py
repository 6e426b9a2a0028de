"""Handing work to the processor, and `sursa-inbox cancel`."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

import click

from sursa_inbox import clock, wiring
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.errors import InboxError
from sursa_inbox.model.command import Action, Command
from sursa_inbox.model.job import Task
from sursa_inbox.scheduling.commands import leave_command, new_id
from sursa_inbox_tools.cli.options import NAME, agreed, dry_run_option, with_stack, yes_option
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.terminal import progress, say
from sursa_inbox_tools.wording import count


def send_command(stack: Stack, partition: str, consumer: str, action: Action, events: tuple[str, ...]) -> str:
    """For one object, which needs no job. Returns the command's id."""
    command = Command(new_id(action), action, events)
    leave_command(stack.inbox.lanes, partition, consumer, command)
    with suppress(*AWS_ERRORS):  # the lane is due, so the sweeper makes up for a notice
        stack.inbox.queue.notify(partition)
    return command.id


def note_if_paused(stack: Stack, consumer: str) -> None:
    if consumer in stack.inbox.pauses.all():
        say(f"{consumer} is paused, so nothing runs until: sursa-inbox resume {consumer}{stack.flags}")


def run_job(
    stack: Stack, action: Action, consumer: str, tasks: Sequence[Task], rate: float, detach: bool
) -> None:
    job = wiring.job_runner(stack.inbox).submit(action, consumer, tasks, rate)
    if job.rate != rate:
        say(
            f"The same job is running already, at {job.rate:g} events a second. For another rate, cancel it first."
        )
    say(f"Job {job.id} goes on if you stop this command. To end it: sursa-inbox cancel {job.id}{stack.flags}")
    if detach:
        return
    with progress() as show:
        while True:
            wiring.job_runner(stack.inbox).advance(clock.now(), only=job.id)
            if (running := stack.inbox.jobs[job.id].read()) is None:
                break
            show(f"Started {running.started:,} of {count(job.total, 'object')}")
            clock.sleep(min(max(running.next_at - clock.now(), timedelta(seconds=0.5)).total_seconds(), 5))
    say(f"Job {job.id} has ended. The processor may still be at work: sursa-inbox status{stack.flags}")


@click.command(short_help="End a bulk retry, replay or sync.")
@click.argument("job_id", metavar="JOB", type=NAME)
@dry_run_option
@yes_option
@with_stack
def cancel(stack: Stack, job_id: str, dry_run: bool, yes: bool) -> None:
    """End a job. An object that it has started on is finished, so that no copy is left at an old state.

    \b
    Example:
      sursa-inbox cancel replay-1a2b3c4d
    """
    jobs = {job.id: job for job in stack.inbox.jobs.running()}
    if (job := jobs.get(job_id.lower())) is None:
        if job_id.lower().partition("-")[0] not in list(Action):
            raise InboxError(f"{job_id!r} is not a job. Running now: {', '.join(jobs) or 'none'}.")
        say(f"Job {job_id} is not running. Running now: {', '.join(jobs) or 'none'}.")
        return
    left = [task for _, task in stack.inbox.jobs.remaining(job)]
    events = count(sum(task.weight for task in left), "event")
    if agreed(
        f"Cancel {job.id}: {events} on {count(len(left), 'object')} will not be started.",
        yes=yes,
        dry_run=dry_run,
    ):
        stack.inbox.jobs[job.id].change(lambda _: None)
        say("Cancelled.")
