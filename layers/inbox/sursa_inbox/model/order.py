"""Where an event stands against what a consumer has already handled on its object."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Protocol, Self, TypeVar

# Further apart than this, sequences prove nothing: an endpoint that is registered anew starts again at 1.
SEQUENCE_REACH = timedelta(minutes=5)
LARGEST_CLOCK_SLIP = timedelta(seconds=10)  # past this, a sequence that halves has started again
REMEMBERED_TIES = 1000  # keeps a lane within DynamoDB's item size


class Order(StrEnum):
    NEXT = "next"
    LATE = "late"
    UNSURE = "unsure"


@dataclass(frozen=True)
class OrderKey:
    """All that is known about when an event happened."""

    id: str
    created_at: datetime
    sequence: int | None = None


@dataclass(frozen=True)
class Position:
    """The newest instant handled: its events with their sequences, and which of them ran last."""

    at: datetime
    handled: dict[str, int | None]
    last: str
    unsure: bool = False

    def with_sequence(self, event: OrderKey) -> Self:
        """Take in the sequence that a delivery has added to an event from the feed."""
        if event.sequence is None or self.handled.get(event.id, 0) is not None:
            return self
        return replace(self, handled=self.handled | {event.id: event.sequence})

    def true_newest(self) -> str | None:
        """The event that should have run last, once the sequences prove that another did."""
        sequences = {name: sequence for name, sequence in self.handled.items() if sequence is not None}
        if len(sequences) < len(self.handled) or sequences[self.last] == max(sequences.values()):
            return None
        return max(sequences, key=sequences.__getitem__)


def compare(event: OrderKey, position: Position | None) -> Order:
    if position is None or event.id == position.last:
        return Order.NEXT
    gap = event.created_at - position.at
    known = [sequence for sequence in position.handled.values() if sequence is not None]
    by_sequence = abs(gap) <= SEQUENCE_REACH and event.sequence is not None and bool(known)
    if by_sequence and event.sequence is not None:
        if event.sequence < max(known):
            return Order.UNSURE if gap > timedelta(0) else Order.LATE
        if event.sequence == max(known) and event.id not in position.handled:
            return Order.UNSURE
        doubtful_instant = position.unsure or len(known) < len(position.handled)
        return Order.UNSURE if not gap and doubtful_instant else Order.NEXT
    if not gap:
        return Order.UNSURE
    return Order.NEXT if gap > timedelta(0) else Order.LATE


def advance(position: Position | None, event: OrderKey, order: Order) -> Position:
    """The position once `event` has run. It only moves forward."""
    unsure = order is Order.UNSURE
    if position is None or event.created_at > position.at:
        return Position(event.created_at, {event.id: event.sequence}, event.id, unsure)
    if order is Order.LATE:
        return position
    others = [pair for pair in position.handled.items() if pair[0] != event.id][1 - REMEMBERED_TIES :]
    sequence = position.handled.get(event.id) if event.sequence is None else event.sequence
    return Position(position.at, dict(others) | {event.id: sequence}, event.id, position.unsure or unsure)


def sort_key(event: OrderKey, rank: int) -> tuple[datetime, bool, int, str]:
    """Oldest first. Within an instant: by sequence, then those from the feed by `rank` in its listing."""
    unsequenced = event.sequence is None
    return event.created_at, unsequenced, rank if event.sequence is None else event.sequence, event.id


class _Ranked(Protocol):
    @property
    def order_key(self) -> OrderKey: ...

    @property
    def rank(self) -> int: ...


R = TypeVar("R", bound=_Ranked)


def oldest_first(events: Iterable[R]) -> list[R]:
    """By time, except where close events have sequences that say otherwise."""
    ordered: list[R] = []
    for event in sorted(events, key=lambda each: sort_key(each.order_key, each.rank)):
        place = len(ordered)
        while place and _came_first(event.order_key, dated_earlier=ordered[place - 1].order_key):
            place -= 1
        ordered.insert(place, event)
    return ordered


def _came_first(event: OrderKey, dated_earlier: OrderKey) -> bool:
    if event.sequence is None or dated_earlier.sequence is None or event.sequence >= dated_earlier.sequence:
        return False
    gap = event.created_at - dated_earlier.created_at
    restarted = gap > LARGEST_CLOCK_SLIP and event.sequence * 2 < dated_earlier.sequence
    return gap <= SEQUENCE_REACH and not restarted
