"""The events that an `unless` names. Only an object's newest of each type matters, so a lane keeps just that."""

from collections.abc import Collection, Mapping

from sursa_inbox.model.events.masks import any_covers
from sursa_inbox.model.events.order import OrderKey, is_newer

Cancellers = Mapping[str, OrderKey]  # by type

MOST_TYPES = 100  # keeps a lane within DynamoDB's item size


def with_event(known: Cancellers, event_type: str, event: OrderKey) -> dict[str, OrderKey]:
    newest = known.get(event_type := event_type.lower())
    if newest and not _replaces(event, newest):
        return dict(known)
    by_time = sorted(({**known, event_type: event}).items(), key=lambda pair: pair[1].created_at)
    return dict(by_time[-MOST_TYPES:])


def canceller_of(
    known: Cancellers, unless: Collection[str], event_type: str, event: OrderKey
) -> OrderKey | None:
    """In a tie that nothing orders, another type cancels."""
    for other_type, other in known.items():
        if other.id != event.id and any_covers(unless, other_type):
            same_type = other_type == event_type.lower()
            if _replaces(other, event) if same_type else is_newer(other, event) is not False:
                return other
    return None


def _replaces(event: OrderKey, other: OrderKey) -> bool:
    """The ids break a tie, so that one of the two is left in any order of arrival."""
    newer = is_newer(event, other)
    return event.id != other.id and (event.id > other.id if newer is None else newer)
