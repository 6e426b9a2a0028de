"""Holding a consumer's events back."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from sursa_inbox_tools.operations.backlog import waiting_by_lane
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

MOST_LANES_COUNTED = 100  # each takes a call, and a pause is urgent


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    consumer: str

    @property
    def summary(self) -> str:
        return f"Pause {self.consumer}."


@dataclass(frozen=True)
class Waiting:
    events: int
    exact: bool

    @property
    def summary(self) -> str:
        events = count(self.events, "event")
        return f"It has {events if self.exact else f'at least {events}'} waiting, and new ones will wait too."


def plan(stack: Stack, consumer: str) -> Plan | NothingToDo:
    """Reads no lanes, so that a large backlog cannot delay the pause. `count_waiting` does that."""
    stack.check_version()
    name = stack.consumer(consumer).name
    return NothingToDo(f"{name} is paused already.") if is_paused(stack, name) else Plan(stack, name)


def apply(plan: Plan) -> None:
    plan.stack.inbox.pauses.pause(plan.consumer)


def count_waiting(plan: Plan, report: Callable[[str], None]) -> Waiting:
    lanes = waiting_by_lane(plan.stack, plan.consumer, report)
    events = sum(waiting for _, waiting in islice(lanes, MOST_LANES_COUNTED))
    return Waiting(events, exact=next(lanes, None) is None)


def is_paused(stack: Stack, consumer: str) -> bool:
    return consumer in stack.inbox.pauses.all()
