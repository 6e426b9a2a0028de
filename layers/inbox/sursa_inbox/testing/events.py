"""Events for tests, and what the inbox would store of them."""

import json
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any, NamedTuple
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.envelope import read_fields
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.stored_event import Source, StoredEvent, stored_event_of
from sursa_inbox.spans import Span, read_seconds

START = datetime(2026, 1, 1, tzinfo=UTC)
LONGEST_TEST = timedelta(days=3650)
_CARD_CHANGES: dict[str, dict[str, Any]] = {
    "card.created": {"status": "draft"},
    "card.verified": {"verified": True},
    "card.archived": {"status": "archived"},
}


class _Origin(NamedTuple):
    at: timedelta
    is_dated: bool  # by the test itself
    is_numbered: bool


_origins: dict[tuple[str, datetime], _Origin] = {}
_made = count(1)
_versions: Counter[tuple[str, str | None]] = Counter()


def make_event(type: str, object_id: str | None = "c1", *, at: Span | None = None, **fields: Any) -> Event:
    """An event that is newer than every one made before. `fields` replace those of Sursa's body.

    `at` is when it happens and arrives, such as "3h" after the test's start.
    Its data is what `dev` sends for a new object. Only `version` goes on from the object's earlier events,
    so that a card that one test archives is not archived in the next.
    """
    number, object_type, offset = next(_made), type.partition(".")[0], duration("at", at or 0)
    _versions[object_type, object_id] += 1
    state = {
        "id": object_id,
        "title": f"{object_type.capitalize()} {object_id}",
        "version": _versions[object_type, object_id],
        **({"status": "published", "verified": False} if object_type == "card" else {}),
        "collection": "support",
        "tags": [],
    }
    body = {
        "id": f"evt_{uuid4().hex}",
        "type": type,
        "created_at": START + timedelta(seconds=number) + offset,
        "org_id": 1,
        "api_version": "1.60.0",
        "sequence": number,
        "payload": "full",
        "test": False,
        "object": object_id and {"type": object_type, "id": object_id},
        "data": {object_type: state | _CARD_CHANGES.get(type, {})},
    }
    event = Event.from_body(json.dumps(body | fields, default=str))
    _origins[event.id, event.created_at] = _Origin(offset, "created_at" in fields, "sequence" in fields)
    return event


def duration(name: str, span: Span) -> timedelta:
    try:
        seconds = read_seconds(span)
    except ValueError as error:
        raise InboxError(f"{name} is {span!r}. It counts from the test's start. {error}") from None
    if not 0 <= seconds <= LONGEST_TEST.total_seconds():
        raise InboxError(f"{name} is {span!r}. Give a span from 0 to {LONGEST_TEST.days} days.")
    return timedelta(seconds=seconds)


def on_the_clock(events: Sequence[Event]) -> tuple[datetime, list[tuple[datetime, int, Event]]]:
    """The start, and by arrival: when each arrives, its place, and a copy that is dated and numbered to match."""
    origins = [_origins.get((each.id, each.created_at), _Origin(timedelta(), True, True)) for each in events]
    pairs = list(zip(origins, events, strict=True))
    made = sorted({(origin.at, each.sequence or 0) for origin, each in pairs if not origin.is_numbered})
    numbers = dict(zip(made, sorted(number for _, number in made), strict=True))
    start = max(
        START, min((each.created_at if origin.is_dated else START for origin, each in pairs), default=START)
    )
    arrivals = []
    for place, (origin, event) in enumerate(pairs):
        changes: dict[str, Any] = {} if origin.is_dated else {"created_at": START + origin.at}
        changes |= {} if origin.is_numbered else {"sequence": numbers[origin.at, event.sequence or 0]}
        dated = event.model_copy(update=changes)
        arrivals.append((max(start + origin.at, dated.created_at), place, dated))
    return start, sorted(arrivals, key=lambda each: each[:2])


def stored(event: Event, source: Source, now: datetime) -> StoredEvent:
    """An `Event` does not keep its bytes, so the body is written anew from its fields."""
    absent = Event.model_fields.keys() - event.model_fields_set
    fields = {name: value for name, value in event if name not in absent}
    fields["created_at"] = event.created_at.isoformat().replace("+00:00", "Z")
    fields["object"] = event.object and dict(event.object)
    now = max(clock.now(), now)  # a test may have set the clock back
    return stored_event_of(read_fields(fields, now), json.dumps(fields, default=str).encode(), source, now)
