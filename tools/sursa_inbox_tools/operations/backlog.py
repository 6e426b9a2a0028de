"""What waits for a consumer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lane import Lane
from sursa_inbox.model.replay import is_event
from sursa_inbox.model.spec import Spec
from sursa_inbox.model.stored_event import StoredEvent
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

MOST_LANES_COUNTED = 100  # each takes a call, and a pause or a resume is urgent


@dataclass(frozen=True)
class Waiting:
    events: int
    exact: bool

    @property
    def in_words(self) -> str:
        return f"{'' if self.exact else 'at least '}{count(self.events, 'event')}"


def count_waiting(stack: Stack, consumer: str, report: Callable[[str], None]) -> Waiting:
    lanes = waiting_by_lane(stack, consumer, report)
    events = sum(waiting for _, waiting in islice(lanes, MOST_LANES_COUNTED))
    return Waiting(events, exact=next(lanes, None) is None)


def waiting_by_lane(
    stack: Stack,
    consumer: str,
    report: Callable[[str], None],
    only: Callable[[Lane], bool] = lambda _: True,
) -> Iterator[tuple[Lane, int]]:
    """Each lane that has work, with how many events wait in it. That takes one call for each lane."""
    lanes = (lane for lane in Survey(stack.inbox).lanes(consumer) if lane.consumer == consumer and only(lane))
    for number, lane in enumerate(lanes, 1):
        report(f"Counting: {count(number, 'lane')}")
        yield lane, stack.inbox.history.count_waiting(lane.partition, consumer)


def why_not_waiting(event: StoredEvent, spec: Spec) -> str | None:
    """None if the event waits for the consumer, or will once it is dispatched."""
    if spec.name in event.waiting:
        return None
    if result := event.results.get(spec.name):
        return f"{event.id} is {result.outcome} in {spec.label}"
    if is_event(event) and not spec.takes(event.type, event.partition):
        return f"{spec.label} does not take {event.type}"
    if is_event(event) and event.awaits(spec.name):
        return None
    return f"{event.id} was not given to {spec.label}"


def describe(event: StoredEvent) -> str:
    return f"{event.id} ({event.type} on {object_name(event.partition)})"
