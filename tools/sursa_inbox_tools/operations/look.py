"""Events and lanes, as plain values. Lists are read as they are consumed."""

from collections.abc import Iterator

from sursa_inbox_tools.operations import views
from sursa_inbox_tools.operations.selection import Selection, find_event
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.stack_lookup import Stack


def events(stack: Stack, selection: Selection, *, follow: bool = False) -> Iterator[View]:
    records = selection.follow(stack.inbox) if follow else selection.events(stack.inbox)
    return _checking_consumer(stack, selection.consumer, map(views.of_event, records))


def event_details(stack: Stack, event_id: str) -> Iterator[View]:
    """Each record with this id, with its body and each consumer's attempts."""
    inbox = stack.inbox
    for record in find_event(inbox, event_id):
        body = inbox.events.body(record)
        yield views.of_event(record) | {
            "consumers": views.of_consumers(record, inbox.lanes.of(record.partition)),
            "body": None if body is None else body.decode(errors="backslashreplace"),
        }


def lanes(stack: Stack, consumer: str | None = None) -> Iterator[View]:
    """The lanes that have work, parked ones first."""
    found = (views.of_lane(stack.inbox, lane) for lane in Survey(stack.inbox).lanes(consumer))
    return _checking_consumer(stack, consumer, found)


def _checking_consumer(stack: Stack, consumer: str | None, found: Iterator[View]) -> Iterator[View]:
    """An empty list is an error if the consumer is unknown: a mistyped name must not pass for good news."""
    if first := next(found, None):
        yield first
        yield from found
    elif consumer:
        stack.consumer(consumer)
