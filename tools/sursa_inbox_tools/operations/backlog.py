"""What waits for a consumer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.replay import is_event
from sursa_inbox.model.lanes.timers import waiting_timers
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.operations.waiting import only_event
from sursa_inbox_tools.overlap import batches, overlapped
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
    report("Counting")
    lanes = own_lanes(Survey(stack.inbox), consumer)
    events = sum(overlapped(lambda lane: events_in(stack.inbox, lane), islice(lanes, MOST_LANES_COUNTED)))
    return Waiting(events, exact=next(lanes, None) is None)


def own_lanes(survey: Survey, consumer: str, *, planned: bool = False) -> Iterator[Lane]:
    """By the stored name, in its own letter case."""
    return (lane for lane in survey.lanes(consumer, planned=planned) if lane.consumer == consumer)


def events_in(inbox: Inbox, lane: Lane) -> int:
    """How many wait, with the timers that are due. That takes a call, unless the lane is stopped at its only event."""
    if _is_one(lane):
        return 1
    timers = sum(each.due <= clock.now() for each in lane.timers.listed)
    has_events = lane.backlog or not lane.timers
    return timers + (inbox.history.count_waiting(lane.partition, lane.consumer) if has_events else 0)


def _is_one(lane: Lane) -> bool:
    return only_event(lane) is not None and not lane.commands and not lane.lease_owner


def tallied(inbox: Inbox, lanes: Iterable[Lane]) -> Iterator[tuple[Lane, int, bool]]:
    """Each lane, how many events wait in it, and whether that is exact.

    Once MOST_LANES_COUNTED have taken a call, a lane's own tally stands in. A crash or a skip can leave
    that too high. A lane that 0.1.0 left has none, and is always counted.
    """
    calls = 0
    for portion in batches(lanes):
        unsure = [lane for lane in portion if not _is_one(lane)]
        asked = [lane for n, lane in enumerate(unsure, calls) if n < MOST_LANES_COUNTED or not lane.queued]
        calls += len(asked)
        counted = dict(
            overlapped(lambda lane: ((lane.partition, lane.consumer), events_in(inbox, lane)), asked)
        )
        for lane in portion:
            key = lane.partition, lane.consumer
            yield lane, counted.get(key, lane.queued), key in counted or _is_one(lane)


def waiting_by_lane(stack: Stack, consumer: str, report: Callable[[str], None]) -> Iterator[tuple[Lane, int]]:
    """Each lane that has work or a timer, with exactly how many events wait in it."""
    lanes = own_lanes(Survey(stack.inbox), consumer, planned=True)
    for number, pair in enumerate(overlapped(lambda lane: (lane, events_in(stack.inbox, lane)), lanes), 1):
        report(f"Counting: {count(number, 'lane')}")
        yield pair


def with_results_on_lanes(inbox: Inbox, consumer: str, events: list[StoredEvent]) -> list[StoredEvent]:
    """After a crash, a result is on the lane alone until that is next opened, which a pause puts off."""
    waiting = [event.partition for event in events if consumer in event.waiting]
    lanes = {lane.partition: lane for lane in inbox.lanes.of_consumer(consumer, waiting)}
    return [lanes[each.partition].settled(each) if each.partition in lanes else each for each in events]


def why_not_waiting(event: StoredEvent, spec: Spec) -> str | None:
    """None if the event waits for the consumer, or will once it is dispatched."""
    if spec.name in event.waiting or waiting_timers(event, spec.name):
        return None
    if result := event.results.get(spec.name):
        return f"{event.id} is {result.outcome} in {spec.label}"
    for name, timer in event.timers_of(spec.name).items():
        return f"{event.id}'s timer {name} is {timer.result and timer.result.outcome} in {spec.label}"
    if is_event(event) and not (spec.takes(event.type, event.partition) or spec.timers_for(event.type)):
        return f"{spec.label} does not take {event.type}"
    if is_event(event) and event.awaits(spec.name):
        return None
    return f"{event.id} was not given to {spec.label}"


def describe(event: StoredEvent) -> str:
    return f"{event.id} ({event.type} on {object_name(event.partition)})"
