"""Retrying every lane of a consumer that is parked or retrying."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sursa_inbox.model.command import Action
from sursa_inbox.model.job import Job, Task
from sursa_inbox_tools.operations import jobs
from sursa_inbox_tools.operations.backlog import waiting_by_lane
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.retry import is_retriable
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    consumer: str
    tasks: tuple[Task, ...]
    rate: float

    @property
    def summary(self) -> str:
        lanes, events = count(len(self.tasks), "lane"), count(jobs.total_events(self.tasks), "event")
        return f"Retry {lanes} of {self.consumer}, with {events} waiting, {self.rate:g} events a second."


def plan(stack: Stack, consumer: str, rate: float, report: Callable[[str], None]) -> Plan | NothingToDo:
    stack.check_version()
    name = stack.consumer(consumer).name
    tasks = [
        Task(lane.partition, (lane.block.event,), max(waiting, 1))
        for lane, waiting in waiting_by_lane(stack, name, report, only=is_retriable)
        if lane.block
    ]
    if not tasks:
        return NothingToDo(f"Nothing of {name} is parked or retrying.")
    return Plan(stack, name, tuple(sorted(tasks, key=lambda task: task.partition)), rate)


def apply(plan: Plan) -> Job:
    return jobs.start(plan.stack, Action.RETRY, plan.consumer, plan.tasks, plan.rate)
