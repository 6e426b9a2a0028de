"""Timers, as plain values."""

from collections.abc import Iterator

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.keys import object_key, object_name
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.timers import Timer, waiting_timers
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment


def waiting(
    stack: Stack, consumer: str | None = None, subject: tuple[str, str] | None = None
) -> Iterator[View]:
    """Object by object: first those with work now, then by their next timer."""
    inbox, waits, names = stack.inbox, Waits.of(stack), Names(stack)
    consumer, is_empty = consumer and names.stored(consumer), True
    if subject:
        stored = inbox.lanes.of(object_key(*subject)).values()
        lanes = (lane for lane in stored if lane.consumer.lower() == (consumer or lane.consumer).lower())
    else:
        lanes = (lane for lane in Survey(inbox).lanes(consumer, planned=True))
    for lane in lanes:
        for timer in of_lane(inbox, lane):
            is_empty = False
            state, why = waits.of_timer(lane, timer)
            yield {
                "consumer": names.label(lane.consumer),
                "name": timer.name,
                "object": object_name(lane.partition),
                "event": timer.event.id,
                "due": moment(timer.due),
                "state": state,
                "why": why,
            }
    if is_empty and consumer:
        stack.recorded_consumer(consumer)  # a mistyped name must not pass for no timers


def of_lane(inbox: Inbox, lane: Lane) -> list[Timer]:
    """A lane lists only its first few. The events' rows have them all."""
    timers = {timer.id: timer for timer in lane.timers.listed}
    if lane.timers.rest_from:
        rows = inbox.history.of_object(lane.partition)
        timers = {each.id: each for row in rows for each in waiting_timers(row, lane.consumer)} | timers
    return sorted(timers.values(), key=lambda each: each.due)


def planned(survey: Survey, consumer: str) -> View:
    """The consumer's objects that wait for a debounce or a timer, and for nothing else."""
    now = clock.now()
    works = (
        *survey.listed(consumer, planned=True),
        *(each for each in survey.distant if each.consumer == consumer),
    )
    times = [each.due for each in works if each.since and each.since > now]
    return {
        "objects": len(times),
        "exact": not survey.is_cut_short(consumer),
        "next_at": moment(min(times)) if times else None,
    }
