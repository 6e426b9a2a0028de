"""Events and lanes, as plain values. Lists are read as they are consumed."""

from collections.abc import Iterator
from dataclasses import replace

from pydantic import TypeAdapter

from sursa_inbox import wiring
from sursa_inbox.errors import InboxError
from sursa_inbox.recovery.audit import Answer, Trace
from sursa_inbox_tools.operations import actions, views
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.selection import Selection, find_event
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment


def events(stack: Stack, selection: Selection, *, follow: bool = False) -> Iterator[View]:
    names = Names(stack)
    selection = replace(selection, consumer=selection.consumer and names.stored(selection.consumer))
    records = selection.follow(stack.inbox) if follow else selection.events(stack.inbox)
    waits = Waits.of(stack)
    found = (views.of_event(stack.inbox, waits, names, record) for record in records)
    return _checking_consumer(stack, selection.consumer, found)


def event_details(stack: Stack, event_id: str) -> Iterator[View]:
    """Each record with this id, with its body and each consumer's attempts."""
    inbox, waits, names = stack.inbox, Waits.of(stack), Names(stack)
    for record in find_event(inbox, event_id):
        body = inbox.events.body(record)
        yield views.of_event(inbox, waits, names, record) | {
            "consumers": views.of_consumers(waits, names, record, inbox.lanes.of(record.partition)),
            "actions": actions.of_event(stack, names, record),
            "body": None if body is None else body.decode(errors="backslashreplace"),
        }


def is_stored(stack: Stack, event_id: str) -> bool:
    return any(stack.inbox.history.with_id(form) for form in {event_id, event_id.lower()})


def trace(stack: Stack, event_id: str) -> View:
    """What Sursa says of an event that is not stored."""
    try:
        stack.check_version()
        found = _ask(stack, event_id)
        if found.answer is Answer.UNKNOWN and event_id != event_id.lower():
            found = _ask(stack, event_id := event_id.lower())
    except InboxError as error:
        raise InboxError(
            f"There is no event {event_id!r} here, and Sursa could not be asked. {error}"
        ) from None
    return {
        "id": event_id,
        "stored": False,
        "answer": found.answer,
        "delivery": found.delivery,
        "type": found.type,
        "created_at": moment(found.created_at) if found.created_at else None,
    }


def _ask(stack: Stack, event_id: str) -> Trace:
    if stack.access.own_admin_key:
        return wiring.auditor(stack.inbox, stack.access).trace(event_id)
    return TypeAdapter(Trace).validate_python(stack.invoke("Reconciler", {"trace": event_id}))


def lanes(stack: Stack, consumer: str | None = None) -> Iterator[View]:
    """The lanes that have work, parked ones first."""
    waits, names = Waits.of(stack), Names(stack)
    consumer = consumer and names.stored(consumer)
    found = (views.of_lane(stack.inbox, waits, names, lane) for lane in Survey(stack.inbox).lanes(consumer))
    return _checking_consumer(stack, consumer, found)


def _checking_consumer(stack: Stack, consumer: str | None, found: Iterator[View]) -> Iterator[View]:
    """An empty list is an error if the consumer is unknown: a mistyped name must not pass for good news."""
    if first := next(found, None):
        yield first
        yield from found
    elif consumer:
        stack.consumer(consumer)
