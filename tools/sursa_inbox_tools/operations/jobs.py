"""Handing work to the processor: a command for one object, or a job for many."""

from collections.abc import Collection, Iterable
from contextlib import suppress

from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.model.lanes.command import Action, Command, new_id
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.sweeping.commands import leave_command
from sursa_inbox_tools.operations.actions import note_work
from sursa_inbox_tools.stack_lookup import Stack

LOWEST_RATE, DEFAULT_RATE, HIGHEST_RATE = 0.01, 5.0, 50.0  # events a second


def default_rate(stack: Stack) -> float:
    """The simulated Sursa needs no sparing."""
    return HIGHEST_RATE if stack.simulated else DEFAULT_RATE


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


def total_events(tasks: Iterable[Task]) -> int:
    return sum(task.weight for task in tasks)


def counts(tasks: Collection[Task]) -> dict[str, int]:
    return {"events": total_events(tasks), "objects": len({task.partition for task in tasks})}
