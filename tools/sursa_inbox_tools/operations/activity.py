"""How busy the stack is, and whether its alarms ring."""

from collections import Counter
from datetime import timedelta
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.aws import alarms as cloudwatch
from sursa_inbox.model.events.stored_event import Outcome
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.stack_lookup import Stack

RATE_SPAN = timedelta(minutes=15)
RATE_SAMPLE = 100


def rates(stack: Stack) -> dict[str, float]:
    """The events that each consumer has handled a minute, judged by the newest few. Older backlog is not seen."""
    now, history = clock.now(), stack.inbox.history
    sample = list(islice(history.received(now - RATE_SPAN, newest_first=True), RATE_SAMPLE))
    span = now - sample[-1].received_at if len(sample) == RATE_SAMPLE else RATE_SPAN
    handled = Counter(
        name
        for record in history.read(each.key for each in sample)
        for name, result in record.results.items()
        if result.outcome is Outcome.DONE
    )
    label, minutes = Names(stack).label, max(span.total_seconds(), 1) / 60
    return {label(name): number / minutes for name, number in handled.items()}


def alarms(stack: Stack) -> list[cloudwatch.Alarm]:
    """Empty under `dev`, which has none."""
    return [] if stack.status == "local" else cloudwatch.of_stack(stack.clients, stack.name)
