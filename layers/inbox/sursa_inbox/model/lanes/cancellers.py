"""The events that an `unless` names. Only an object's newest of each type matters, so a lane keeps just that."""

from collections.abc import Collection, Mapping

from sursa_inbox.model.events.masks import any_covers
from sursa_inbox.model.events.order import OrderKey, is_newer

Cancellers = Mapping[str, OrderKey]  # by type

MOST_TYPES = 100  # keeps a lane within DynamoDB's item size
# After a type, for an event that has lost a tie only by its id. It may be the newest, so it cancels other types.
TIED = " tied"


def with_event(known: Cancellers, event_type: str, event: OrderKey) -> dict[str, OrderKey]:
    newest = known.get(event_type := event_type.lower(), event)
    winner, loser = (event, newest) if _replaces(event, newest) else (newest, event)
    changed = {**known, event_type: winner}
    if winner.id != loser.id and is_newer(winner, loser) is None:
        changed[event_type + TIED] = _covering(known.get(event_type + TIED, loser), loser)
    return dict(sorted(changed.items(), key=lambda pair: pair[1].created_at)[-MOST_TYPES:])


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


def _covering(kept: OrderKey, event: OrderKey) -> OrderKey:
    """A key that cancels all that either does. Of two that nothing orders, it has only what they share."""
    if kept.id == event.id:
        return kept
    if (newer := is_newer(event, kept)) is None:
        sequence = kept.sequence if kept.sequence == event.sequence else None
        version = kept.version if kept.version == event.version else None
        return OrderKey(max(kept.id, event.id), kept.created_at, sequence, version)
    return event if newer else kept


def _replaces(event: OrderKey, other: OrderKey) -> bool:
    """The ids break a tie, so that one of the two is left in any order of arrival."""
    newer = is_newer(event, other)
    return event.id != other.id and (event.id > other.id if newer is None else newer)
