"""Letting a paused consumer go on."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.backlog import Waiting, count_waiting
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    consumer: str
    waiting: Waiting

    @property
    def label(self) -> str:
        return self.stack.recorded().label(self.consumer)

    @property
    def intent(self) -> Intent:
        return Intent("resume", self.summary, self.consumer, counts={"events": self.waiting.events})

    @property
    def summary(self) -> str:
        return f"Resume {self.label}, with {self.waiting.in_words} waiting."


def plan(stack: Stack, consumer: str, report: Callable[[str], None]) -> Plan | NothingToDo:
    stack.check_version()
    # The name is looked up among the paused first, since that consumer may have been removed.
    paused, recorded = stack.inbox.pauses.all(), stack.recorded()
    spellings = {each.lower(): name for name in paused for each in (name, recorded.label(name))}
    if (name := spellings.get(consumer.strip().lower())) is None:
        spec = stack.recorded_consumer(consumer)
        if (name := spec.name) not in paused:
            return NothingToDo(f"{spec.label} is not paused.")
    return Plan(stack, name, count_waiting(stack, name, report))


def apply(plan: Plan) -> None:
    clear_pause_and_breaker(plan.stack, plan.consumer)
    plan.stack.inbox.wake_queue.wake(plan.consumer)


def clear_pause_and_breaker(stack: Stack, consumer: str) -> None:
    stack.inbox.pauses.resume(consumer)
    stack.inbox.consumer_states.reset(consumer)
