"""Test a consumer with no AWS: `run(consumer, [make_event("card.updated")])`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any
from uuid import uuid4

from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.consumers.context import Context
from sursa_inbox.errors import InboxError
from sursa_inbox.model.event import Event
from sursa_inbox.model.keys import key, object_key
from sursa_inbox.model.order import Order, OrderKey, Position, advance, compare
from sursa_inbox.model.stored_event import Source

__all__ = ["Ran", "make_event", "run"]

_START = datetime(2026, 1, 1, tzinfo=UTC)
_made = count(1)


@dataclass(frozen=True)
class Ran:
    """What became of one event: `done`, `late` (skipped as such), `duplicate`, or `unwanted` by any mask."""

    event: Event
    outcome: str
    order: Order | None = None


def make_event(type: str, object_id: str | None = "c1", **fields: Any) -> Event:
    """An event that is newer than every one made before. `fields` replace those of Sursa's body."""
    number, object_type = next(_made), type.partition(".")[0]
    body = {
        "id": f"evt_{uuid4().hex}",
        "type": type,
        "created_at": _START + timedelta(seconds=number),
        "org_id": 1,
        "sequence": number,
        "object": object_id and {"type": object_type, "id": object_id},
        "data": {object_type: {"id": object_id}},
    }
    return Event.from_body(json.dumps(body | fields, default=str))


def run(
    consumer: Consumer,
    events: Iterable[Event],
    *,
    source: str = "delivery",
    attempt: int = 1,
    replay: str | None = None,
    objects: Mapping[str, dict[str, Any]] | None = None,
) -> list[Ran]:
    """Hand over the events as if they arrived in this order, by the inbox's rules on duplicates and lateness.

    `objects` are the current states by id, for a `Mirror` or `context.current()`; any other id is gone.
    What a handler raises, `RetryLater` and `GiveUp` too, is raised here.
    """
    spec = consumer.spec
    positions: dict[object, Position] = {}
    ran: list[Ran] = []
    seen: set[str] = set()
    for event in events:
        subject = object_key(event.object.type or "", event.object.id) if event.object else event.id
        place = OrderKey(event.id, event.created_at, event.sequence)
        order = compare(place, positions.get(subject))
        if event.id in seen:
            ran.append(Ran(event, "duplicate"))
        elif not spec.takes(event.type, subject):
            ran.append(Ran(event, "unwanted"))
        elif order is Order.LATE and spec.late == "skip":
            ran.append(Ran(event, "late", order))
        else:
            context = Context(
                order=order,
                source=Source(source),
                attempt=attempt,
                replay=replay,
                idempotency_key=f"{spec.name}:{key(event.id)}",
                _read=partial(_current, objects, event),
            )
            consumer.handle(event, context)
            positions[subject] = advance(positions.get(subject), place, order)
            ran.append(Ran(event, "done", order))
        seen.add(event.id)
    return ran


def _current(objects: Mapping[str, dict[str, Any]] | None, event: Event) -> dict[str, Any] | None:
    if objects is None or event.object is None:
        raise InboxError(
            'To read current state, give the event an object and `run` the states: objects={"c1": {...}}.'
        )
    return objects.get(event.object.id)
