"""Handing work to the processor: a command for one object, or a job for many."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from datetime import timedelta

from sursa_inbox import clock, wiring
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.model.lanes.command import Action, Command, new_id
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.sweeping.commands import leave_command
from sursa_inbox_tools.operations.actions import note_work
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

DEFAULT_RATE = 5.0  # events a second
SHORTEST_POLL = timedelta(seconds=0.5)
LONGEST_POLL = timedelta(seconds=5)


def send_command(
    stack: Stack, partition: str, consumer: str, action: Action, events: tuple[str, ...]
) -> Command:
    command = Command(new_id(action), action, events)
    note_work(command.id)
    leave_command(stack.inbox.lanes, partition, consumer, command)
    with suppress(*AWS_ERRORS):  # the lane is due, so the sweeper makes up for a lost wake-up
        stack.inbox.wake_queue.wake(consumer, [partition])
    return command


def start(stack: Stack, action: Action, consumer: str, tasks: Iterable[Task], rate: float) -> Job:
    """If the same job is running already, returns that one, whose rate may differ."""
    job = stack.inbox.jobs.submit(action, consumer, list(tasks), rate)
    note_work(job.id)
    return job


def wait(stack: Stack, job: Job, report: Callable[[str], None]) -> None:
    """Start the job's tasks at its rate until none is left. If this stops, the sweeper carries on."""
    runner = wiring.job_runner(stack.inbox)
    while True:
        runner.advance(clock.now(), only=job.id)
        if (running := stack.inbox.jobs[job.id].read()) is None:
            return
        report(f"Started {running.started:,} of {count(job.total, 'object')}")
        delay = min(max(running.next_at - clock.now(), SHORTEST_POLL), LONGEST_POLL)
        clock.sleep(delay.total_seconds())


def total_events(tasks: Iterable[Task]) -> int:
    return sum(task.weight for task in tasks)


def counts(tasks: Collection[Task]) -> dict[str, int]:
    return {"events": total_events(tasks), "objects": len({task.partition for task in tasks})}
