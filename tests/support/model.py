"""Values for tests of the pure rules."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from sursa_inbox.model.events.stored_event import Source, State, StoredEvent

START = datetime(2026, 12, 31, 10, tzinfo=UTC)
OBJECT = "object#card:c1"


def at(seconds=0, **span):
    return START + timedelta(seconds=seconds, **span)


def event(number, **fields):
    """The closed event `e{number}`, created and delivered that many seconds after START."""
    name, moment = f"e{number}", at(number)
    stored = StoredEvent(
        OBJECT, f"event#{name}", name, "card.updated", moment, moment, Source.DELIVERY, State.CLOSED
    )
    return replace(stored, **{"sequence": number, "offered": True} | fields)
