"""Holding a consumer's events back."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.backlog import count_waiting
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    consumer: str

    @property
    def label(self) -> str:
        return self.stack.recorded().label(self.consumer)

    @property
    def intent(self) -> Intent:
        return Intent("pause", self.summary, self.consumer)

    @property
    def summary(self) -> str:
        return f"Pause {self.label}."


def plan(stack: Stack, consumer: str) -> Plan | NothingToDo:
    """Reads no lanes, so that a large backlog cannot delay the pause. `describe_waiting` does that."""
    stack.check_version()
    spec = stack.recorded_consumer(consumer)
    if is_paused(stack, spec.name):
        return NothingToDo(f"{spec.label} is paused already.")
    return Plan(stack, spec.name)


def apply(plan: Plan) -> None:
    plan.stack.inbox.pauses.pause(plan.consumer)


def describe_waiting(plan: Plan, report: Callable[[str], None]) -> str:
    waiting = count_waiting(plan.stack, plan.consumer, report)
    return f"It has {waiting.in_words} waiting, and new ones will wait too."


def is_paused(stack: Stack, consumer: str) -> bool:
    return consumer in stack.inbox.pauses.all()
