"""Retrying every lane of a consumer that is parked or retrying."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sursa_inbox.model.command import Action
from sursa_inbox.model.job import Job, Task
from sursa_inbox_tools.operations import jobs
from sursa_inbox_tools.operations.backlog import waiting_by_lane
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.retry import doubts_absence
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    consumer: str
    tasks: tuple[Task, ...]
    rate: float
    doubted: int  # the lanes that are parked because their object looks gone
    accept_gone: bool

    @property
    def label(self) -> str:
        return Names(self.stack).label(self.consumer)

    @property
    def summary(self) -> str:
        lanes, events = count(len(self.tasks), "lane"), count(jobs.total_events(self.tasks), "event")
        text = f"Retry {lanes} of {self.label}, with {events} waiting, {self.rate:g} events a second."
        if self.doubted:
            then = (
                "is told that they are gone" if self.accept_gone else "waits again. --accept-gone believes it"
            )
            text += f" Objects that look gone: {self.doubted:,}. If Sursa still says so, {self.label} {then}."
        return text


def plan(
    stack: Stack, consumer: str, rate: float, report: Callable[[str], None], *, accept_gone: bool = False
) -> Plan | NothingToDo:
    stack.check_version()
    name = stack.consumer(consumer).name
    waits, tasks, doubted = Waits(stack.inbox), [], 0
    for lane, waiting in waiting_by_lane(stack, name, report, only=waits.is_retriable):
        if head := waits.stopped_at(lane):
            tasks.append(Task(lane.partition, (head,), max(waiting, 1)))
            doubted += doubts_absence(lane)
    if not tasks:
        return NothingToDo(f"Nothing of {stack.consumer(name).label} is parked or retrying.")
    return Plan(
        stack, name, tuple(sorted(tasks, key=lambda task: task.partition)), rate, doubted, accept_gone
    )


def apply(plan: Plan) -> Job:
    plan.stack.inbox.consumer_states.reset(plan.consumer)
    return jobs.start(
        plan.stack, Action.ACCEPT if plan.accept_gone else Action.RETRY, plan.consumer, plan.tasks, plan.rate
    )
