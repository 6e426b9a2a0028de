"""Finding the events of a window that share an object and an instant, of which the feed gives no order."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

# Both keep the stored progress well under DynamoDB's limit for a row.
MOST_CARRIED = 500
MOST_REDELIVERIES = 2000


@dataclass(frozen=True)
class Sibling:
    object: str  # a digest
    event_id: str
    recovered: bool


@dataclass(frozen=True)
class Instant:
    """The events of the last instant read, which may go on in the next page."""

    at: datetime | None = None
    siblings: tuple[Sibling, ...] = ()


def find_ties(carried: Instant, page: Iterable[tuple[datetime, Sibling]]) -> tuple[list[str], Instant]:
    """The ids in each tie that has a recovered event, and what to carry to the next page."""
    listed = [*((carried.at, each) for each in carried.siblings), *page]
    groups: dict[tuple[datetime | None, str], list[Sibling]] = {}
    for at, sibling in listed:
        groups.setdefault((at, sibling.object), []).append(sibling)
    ties = [group for group in groups.values() if len(group) > 1 and any(each.recovered for each in group)]
    last = listed[-1][0] if listed else None
    siblings = tuple(sibling for at, sibling in listed if at == last)[-MOST_CARRIED:]
    return [each.event_id for group in ties for each in group], Instant(last, siblings)
