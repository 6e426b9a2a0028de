"""Events for tests, and what the inbox would store of them."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.model.events.envelope import read_fields
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.stored_event import Source, StoredEvent, stored_event_of

_START = datetime(2026, 1, 1, tzinfo=UTC)
_CARD_CHANGES: dict[str, dict[str, Any]] = {
    "card.created": {"status": "draft"},
    "card.verified": {"verified": True},
    "card.archived": {"status": "archived"},
}
_made = count(1)
_versions: Counter[tuple[str, str | None]] = Counter()


def make_event(type: str, object_id: str | None = "c1", **fields: Any) -> Event:
    """An event that is newer than every one made before. `fields` replace those of Sursa's body.

    Its data is what `dev` sends for a new object. Only `version` goes on from the object's earlier events,
    so that a card that one test archives is not archived in the next.
    """
    number, object_type = next(_made), type.partition(".")[0]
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
        "created_at": _START + timedelta(seconds=number),
        "org_id": 1,
        "api_version": "1.60.0",
        "sequence": number,
        "payload": "full",
        "test": False,
        "object": object_id and {"type": object_type, "id": object_id},
        "data": {object_type: state | _CARD_CHANGES.get(type, {})},
    }
    return Event.from_body(json.dumps(body | fields, default=str))


def stored(event: Event, source: Source) -> StoredEvent:
    """An `Event` does not keep its bytes, so the body is written anew from its fields."""
    absent = Event.model_fields.keys() - event.model_fields_set
    fields = {name: value for name, value in event if name not in absent}
    fields["created_at"] = event.created_at.isoformat().replace("+00:00", "Z")
    fields["object"] = event.object and dict(event.object)
    now = max(clock.now(), _START)  # a test may have set the clock back
    return stored_event_of(read_fields(fields, now), json.dumps(fields, default=str).encode(), source, now)
