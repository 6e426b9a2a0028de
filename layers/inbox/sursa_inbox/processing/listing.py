"""An object's open events, oldest first, a portion at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from sursa_inbox.model.events.order import OrderKey, oldest_first
from sursa_inbox.model.events.stored_event import State, event_sort
from sursa_inbox.storage.events import Events, OpenEvent

PORTION = 85  # with the lookahead, a little under one page of the index
LOOKAHEAD = 10  # a sequence may put one of the next few ahead of the portion's last


@dataclass(frozen=True)
class Listing:
    entries: list[OpenEvent]
    rest_from: datetime | None  # the earliest time among the events that follow. None: there are none.
    behind: tuple[OpenEvent, ...] = ()  # the first few of those


def first_portion(entries: Iterable[OpenEvent], at_least: int = 0) -> Listing:
    """The index orders by time alone, so this reads on to the end of an instant."""
    taken: list[OpenEvent] = []
    for entry in entries:
        if (
            len(taken) >= max(PORTION, at_least) + LOOKAHEAD
            and entry.order_key.created_at != taken[-1].order_key.created_at
        ):
            ordered = oldest_first(taken)
            behind = tuple(ordered[-LOOKAHEAD:])
            return Listing(ordered[:-LOOKAHEAD], min(each.order_key.created_at for each in behind), behind)
        taken.append(entry)
    return Listing(oldest_first(taken), None)


def new_events(events: Events, partition: str, release_before: datetime | None = None) -> Iterator[OpenEvent]:
    """A held event is released early if a newer one is about to run, since it could only be late afterwards."""
    listed: set[str] = set()
    for entry in events.open(partition, State.NEW):
        if entry.state is State.HELD:
            break
        listed.add(entry.order_key.id)
        yield entry
    else:
        return
    # The bound is read before the listing. Otherwise recovery could store an older event in between, end its
    # window and release a newer one, and the held events that were listed would overtake the older one.
    newest = _newest(events, partition)
    for entry in events.open(partition, State.NEW):
        key = entry.order_key
        if entry.state is State.HELD:
            if not ((release_before and key.created_at < release_before) or _goes_before(key, newest)):
                continue
            events.release((partition, event_sort(key.id)))
        elif not entry.is_sync_request and (newest is None or _goes_before(newest, key)):
            # It has become new since the bound was read, and would overtake the held events up to it.
            again = new_events(events, partition, release_before)
            yield from (each for each in again if each.order_key.id not in listed)
            return
        if key.id not in listed:
            listed.add(key.id)
            yield entry


def _newest(events: Events, partition: str) -> OrderKey | None:
    listed = events.open(partition, State.NEW, newest_first=True)
    new = (each for each in listed if each.state is State.NEW and not each.is_sync_request)
    _, instant = next(groupby((each.order_key for each in new), lambda key: key.created_at), (None, ()))
    return max(instant, key=lambda key: key.version or 0, default=None)


def _goes_before(event: OrderKey, other: OrderKey | None) -> bool:
    if other is None:
        return False
    if event.created_at != other.created_at or event.version is None or other.version is None:
        return event.created_at < other.created_at
    return event.version < other.version
