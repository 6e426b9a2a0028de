"""An object's open events, oldest first, read a portion at a time."""

from collections.abc import Callable, Iterator
from datetime import datetime

from sursa_inbox.model.order import sort_key
from sursa_inbox.model.stored_event import State
from sursa_inbox.storage.events import Events, OpenEvent

PORTION = 90  # a little under one page of the index, so that the instant at its end is usually whole


def portions(
    events: Events, partition: str, waiting_from: Callable[[], datetime | None]
) -> Iterator[list[OpenEvent]]:
    """The new events, merged with the waiting ones from `waiting_from()` on, if that is not None."""
    start: datetime | None = None
    early: list[OpenEvent] = []  # held events that nothing newer forces, so they wait for the reconciler
    while True:
        # Waiting events first: a delivery can make one new again, and it must not slip between the reads.
        pages = []
        if oldest := waiting_from():
            pages.append(_whole_instants(events.open(partition, State.WAIT, max(oldest, start or oldest))))
        pages.append(_whole_instants(events.open(partition, State.NEW, start)))
        start = min((end for _, end in pages if end), default=None)
        by_id = {entry.order_key.id: entry for entries, _ in pages for entry in entries}
        portion = [entry for entry in by_id.values() if start is None or entry.order_key.created_at < start]
        portion.sort(key=lambda entry: sort_key(entry.order_key, entry.rank))

        if early:  # no event may pass them, but a lane may still be waiting on a sync request
            portion = [entry for entry in portion if entry.is_sync_request]
        elif any(entry.state is State.HELD for entry in portion):
            newest = _newest_released(events, partition, waiting_from())
            early = [
                e
                for e in portion
                if e.state is State.HELD and not (newest and e.order_key.created_at < newest)
            ]
            portion = [entry for entry in portion if entry not in early]
        yield portion
        if start is None:
            return


def _whole_instants(entries: Iterator[OpenEvent]) -> tuple[list[OpenEvent], datetime | None]:
    """About a portion, never ending within an instant, and the instant that follows it if any does."""
    taken: list[OpenEvent] = []
    for entry in entries:
        if len(taken) >= PORTION and entry.order_key.created_at != taken[-1].order_key.created_at:
            return taken, entry.order_key.created_at
        taken.append(entry)
    return taken, None


def _newest_released(events: Events, partition: str, waiting_from: datetime | None) -> datetime | None:
    states = (State.WAIT, State.NEW) if waiting_from else (State.NEW,)
    listings = (events.open(partition, state, newest_first=True) for state in states)
    newest = (
        next((e for e in listing if e.state is not State.HELD and not e.is_sync_request), None)
        for listing in listings
    )
    return max((entry.order_key.created_at for entry in newest if entry), default=None)
