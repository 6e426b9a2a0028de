"""The events that an `unless` names. Only an object's newest of each type matters, so a lane keeps just that."""

from collections.abc import Collection, Mapping

from sursa_inbox.model.events.masks import any_covers
from sursa_inbox.model.events.order import OrderKey, is_newer

Cancellers = Mapping[str, OrderKey]  # by type

MOST_TYPES = 100  # keeps a lane within DynamoDB's item size
# After a type, for an event that has lost a tie only by its id. It may be the newest, so it cancels other types.
TIED = " tied"


def with_event(known: Cancellers, event_type: str, event: OrderKey) -> dict[str, OrderKey]:
    newest = known.get(event_type := event_type.lower())
    if newest and not _replaces(event, newest):
        is_tied = event.id != newest.id and is_newer(event, newest) is None and not event_type.endswith(TIED)
        return with_event(known, event_type + TIED, event) if is_tied else dict(known)
    by_time = sorted(({**known, event_type: event}).items(), key=lambda pair: pair[1].created_at)
    return dict(by_time[-MOST_TYPES:])


def canceller_of(
    known: Cancellers, unless: Collection[str], event_type: str, event: OrderKey
) -> OrderKey | None:
    """In a tie that nothing orders, another type cancels."""
    for name, other in known.items():
        other_type = name.removesuffix(TIED)
        if other.id == event.id or not any_covers(unless, other_type):
            continue
        if other_type != event_type.lower():
            if is_newer(other, event) is not False:
                return other
        elif name == other_type and _replaces(other, event):
            return other
    return None


def _replaces(event: OrderKey, other: OrderKey) -> bool:
    """The ids break a tie, so that one of the two is left in any order of arrival."""
    newer = is_newer(event, other)
    return event.id != other.id and (event.id > other.id if newer is None else newer)
