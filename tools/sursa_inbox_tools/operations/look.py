"""Events and lanes, as plain values. Lists are read as they are consumed."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from itertools import chain

from sursa_inbox import clock, wiring
from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.order import oldest_first
from sursa_inbox.model.events.stored_event import State, StoredEvent
from sursa_inbox.model.keys import key, object_key
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.timers import Timer, waiting_timers
from sursa_inbox.model.recovery.verdict import Standing
from sursa_inbox.recovery.audit import ANSWERS, Answer, Trace
from sursa_inbox.storage.lanes import PREFIX
from sursa_inbox_tools.operations import actions, blind_spans, export, failures, paging, views
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.selection import Selection, find_event
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.overlap import batches, overlapped
from sursa_inbox_tools.payloads import from_payload
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment

MOST_OF_AN_OBJECT = 200


@dataclass(frozen=True)
class Page:
    events: list[View]
    next: str | None  # a page may be short, or empty, and still have a next one


@dataclass(frozen=True)
class ObjectView:
    events: list[View]  # oldest first
    lanes: list[View]
    total: int  # of stored events, of which `events` has the newest


def events(
    stack: Stack, selection: Selection, *, follow: bool = False, bodies: bool = False
) -> Iterator[View]:
    names = Names(stack)
    selection = replace(selection, consumer=selection.consumer and names.stored(selection.consumer))
    records = selection.follow(stack.inbox) if follow else selection.events(stack.inbox)
    found = _views(stack, names, batches(records, 1 if follow else 100), bodies=bodies)
    return _checking_consumer(stack, selection.consumer, found)


def page(stack: Stack, selection: Selection, after: str | None = None, size: int = 50) -> Page:
    """`after` is the `next` of the page before."""
    names = Names(stack)
    selection = replace(selection, consumer=selection.consumer and names.stored(selection.consumer))
    records, cursor = paging.page(stack.inbox, selection, after, size)
    return Page(
        list(_checking_consumer(stack, selection.consumer, _views(stack, names, [records], stops=True))),
        cursor,
    )


def of_object(stack: Stack, subject: tuple[str, str]) -> ObjectView:
    inbox, waits, names, partition = stack.inbox, Waits.of(stack), Names(stack), object_key(*subject)
    records = oldest_first(replace(record, body=None) for record in inbox.history.of_object(partition))
    lanes = sorted(inbox.lanes.of(partition).values(), key=lambda lane: names.label(lane.consumer))
    return ObjectView(
        list(_views(stack, names, [records[-MOST_OF_AN_OBJECT:]])),
        list(overlapped(partial(views.of_lane, inbox, waits, names), lanes)),
        len(records),
    )


def _views(
    stack: Stack,
    names: Names,
    groups: Iterable[list[StoredEvent]],
    *,
    bodies: bool = False,
    stops: bool = False,
) -> Iterator[View]:
    """`stops` adds `stopped`: the state of each lane that stands at the event."""
    inbox, waits = stack.inbox, Waits.of(stack)

    def with_body(record: StoredEvent) -> View:
        return export.body_fields(inbox.events.body(record)) if bodies else {}

    def stopped(record: StoredEvent, lanes: list[Lane]) -> View:
        here = (
            lane
            for lane in lanes
            if (lane.partition, waits.stopped_event(lane)) == (record.partition, record.id)
        )
        return {names.label(lane.consumer): waits.lane_state(lane) for lane in here}

    def timer_states(
        record: StoredEvent, due: list[tuple[str, Timer]], lanes: dict[tuple[str, str], Lane]
    ) -> dict[tuple[str, str], str]:
        found = ((lanes.get((record.partition, name)), timer) for name, timer in due)
        return {
            (lane.consumer, timer.name): waits.of_timer(lane, lane.timers.get(timer.id) or timer)[0]
            for lane, timer in found
            if lane
        }

    for records in groups:
        waited_for = {(record.partition, name) for record in records for name in record.waiting}
        stored = list(inbox.lanes.get_many([(partition, PREFIX + name) for partition, name in waited_for]))
        why = {(lane.partition, lane.consumer): waits.why(lane) for lane in stored}
        why |= {key: waits.why(Lane(*key)) for key in waited_for - why.keys()}
        due = {record.key: _due_timers(record) for record in records}
        keys = [(key[0], PREFIX + consumer) for key, timers in due.items() for consumer, _ in timers]
        timed = {(lane.partition, lane.consumer): lane for lane in inbox.lanes.get_many(keys)}
        in_s3 = bodies and any(record.in_s3 for record in records)
        for record, body in zip(records, (overlapped if in_s3 else map)(with_body, records), strict=True):
            yield (
                views.of_event(
                    names,
                    record,
                    {name: why[record.partition, name] for name in record.waiting},
                    timer_states(record, due[record.key], timed),
                )
                | body
                | ({"stopped": stopped(record, stored)} if stops else {})
            )


def _due_timers(record: StoredEvent) -> list[tuple[str, Timer]]:
    consumers = {consumer for consumer, _ in record.timers}
    return [
        (name, each) for name in consumers for each in waiting_timers(record, name) if each.due <= clock.now()
    ]


def event_details(stack: Stack, event_id: str) -> Iterator[View]:
    """Each record with this id, with its body and each consumer's attempts."""
    inbox, waits, names = stack.inbox, Waits.of(stack), Names(stack)
    for record in find_event(inbox, event_id):
        lanes = inbox.lanes.of(record.partition)
        why = {name: waits.why(lanes.get(name) or Lane(record.partition, name)) for name in record.waiting}
        yield views.of_event(names, record, why) | {
            "consumers": views.of_consumers(inbox, waits, names, record, lanes),
            "timers": views.of_timers(inbox, waits, names, record, lanes),
            "actions": actions.of_event(stack, names, record),
            **_verdict_on_stored(stack, record),
            **export.body_fields(inbox.events.body(record)),
        }


def _verdict_on_stored(stack: Stack, record: StoredEvent) -> View:
    if record.state is not State.WITHHELD or not (progress := stack.inbox.setup.progress.read()):
        return {"verdict": None, "acceptance": None}
    standing = wiring.ledger(stack.inbox).of_withheld(record, progress)
    return _verdict(stack, standing, record.id, record.created_at)


def _verdict(stack: Stack, standing: Standing | None, name: str, created_at: datetime | None) -> View:
    acceptance = None
    if standing is Standing.ACCEPTED and created_at:
        acceptance = wiring.ledger(stack.inbox).acceptance_of(name, created_at)
    return {"verdict": standing, "acceptance": acceptance and blind_spans.acceptance_view(acceptance)}


def is_stored(stack: Stack, event_id: str) -> bool:
    return any(stack.inbox.history.with_id(form) for form in {event_id, event_id.lower()})


def trace(stack: Stack, event_id: str) -> View:
    """What Sursa says of an event that is not stored."""
    try:
        event_id, found = ask_sursa(stack, event_id)
    except InboxError:
        if not (noted := _noted(stack, event_id)):
            raise
        found = noted
    if found.answer is Answer.UNKNOWN:
        found = _noted(stack, event_id) or found
    return {
        "id": event_id,
        "stored": False,
        "answer": found.answer,
        "delivery": found.delivery,
        "type": found.type,
        "created_at": moment(found.created_at) if found.created_at else None,
        **_verdict(stack, found.standing, key(event_id), found.created_at),
    }


def ask_sursa(stack: Stack, event_id: str) -> tuple[str, Trace]:
    """Returns the id, in the letter case in which Sursa knows it, and what Sursa says of the event."""
    try:
        stack.check_version()
        found = _ask(stack, event_id)
        if found.answer is Answer.UNKNOWN and event_id != event_id.lower():
            found = _ask(stack, event_id := event_id.lower())
    except InboxError as error:
        raise InboxError(
            f"There is no event {event_id!r} here, and Sursa could not be asked. {error}"
        ) from None
    return event_id, found


def _noted(stack: Stack, event_id: str) -> Trace | None:
    """A possible loss outlasts both the feed and its row."""
    ledger = wiring.ledger(stack.inbox)
    for loss in chain(*(ledger.losses.between(None, None, accepted=each) for each in (False, True))):
        if loss.id in (key(event_id), key(event_id.lower())):
            standing = ledger.of_noted(loss.id, loss.created_at, None)
            return Trace(ANSWERS[standing], None, loss.type, loss.created_at, standing)
    return None


def _ask(stack: Stack, event_id: str) -> Trace:
    if stack.access.own_admin_key:
        return wiring.auditor(stack.inbox, stack.access).trace(event_id)
    return from_payload(Trace, stack.invoke("Reconciler", {"trace": event_id}))


def lanes(
    stack: Stack,
    consumer: str | None = None,
    cause: str | None = None,
    subject: tuple[str, str] | None = None,
) -> Iterator[View]:
    """The lanes that have work, parked ones first. `cause` is the key of a group."""
    waits, names = Waits.of(stack), Names(stack)
    consumer = consumer and names.stored(consumer)
    found = (
        Survey(stack.inbox).of_object(object_key(*subject), consumer)
        if subject
        else Survey(stack.inbox).lanes(consumer)
    )
    if cause is not None:
        found = (lane for lane in found if failures.key_of(lane, waits) == cause.lower())
    return _checking_consumer(stack, consumer, failures.lane_views(stack, found, waits, names))


def _checking_consumer(stack: Stack, consumer: str | None, found: Iterator[View]) -> Iterator[View]:
    """An empty list is an error if the consumer is unknown: a mistyped name must not pass for good news."""
    if first := next(found, None):
        yield first
        yield from found
    elif consumer:
        stack.consumer(consumer)
