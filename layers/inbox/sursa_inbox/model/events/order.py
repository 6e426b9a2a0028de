"""Where an event stands against what a consumer has already handled on its object."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from itertools import groupby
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
    version: int | None = None  # of its object, from its data. It orders a tie where a sequence is lacking.


@dataclass(frozen=True)
class Position:
    """The newest instant handled: its events with their sequences, and which of them ran last."""

    at: datetime
    handled: dict[str, int | None]
    last: str
    unsure: bool = False
    versions: dict[str, int] = field(default_factory=dict)  # of those handled events that have one
    # A debounce has superseded the events in `handled`, and none of this instant has run yet.
    is_provisional: bool = False
    before: "Position | None" = None  # of what has run, while this one is provisional

    def with_sequence(self, event: OrderKey) -> Self:
        """Take in the sequence that a delivery has added to an event from the feed."""
        if event.sequence is None or self.handled.get(event.id, 0) is not None:
            return self
        return replace(self, handled=self.handled | {event.id: event.sequence})

    def with_passed_over(self, event: OrderKey) -> Self:
        """Take in an event that was late by its version, now that its sequence may say otherwise."""
        by_version = event.created_at == self.at and event.version is not None and bool(self.versions)
        if not by_version or event.sequence is None or event.id in self.handled:
            return self
        return replace(self, handled={event.id: event.sequence} | self.handled)

    def true_newest(self) -> str | None:
        """The event that should have run last, once the sequences or else the versions prove that another did."""
        sequences = {name: sequence for name, sequence in self.handled.items() if sequence is not None}
        numbers = sequences
        if len(sequences) < len(self.handled):
            overtaken = {name for name, sequence in sequences.items() if sequence < max(sequences.values())}
            numbers = {name: each for name, each in self.versions.items() if name not in overtaken}
        if self.last not in numbers or numbers[self.last] == max(numbers.values()):
            return None
        return max(numbers, key=numbers.__getitem__)


def compare(event: OrderKey, position: Position | None) -> Order:
    if position and _slips_in_before(event, position):
        position = position.before
    return _compare(event, position) if position else Order.NEXT


def _slips_in_before(event: OrderKey, position: Position) -> bool:
    """Only an event that has run makes older ones late."""
    if not position.is_provisional or (position.before and event.id in position.before.handled):
        return False
    return event.created_at < position.at and _compare(event, position) is Order.LATE


def _compare(event: OrderKey, position: Position) -> Order:
    if event.id == position.last:  # unless it has run, it has superseded one that it ties with
        return Order.NEXT if event.id in position.handled else Order.UNSURE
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
        return _by_version(event, position)
    return Order.NEXT if gap > timedelta(0) else Order.LATE


def _by_version(event: OrderKey, position: Position) -> Order:
    if event.version is None or not position.versions:
        return Order.UNSURE
    if event.version < (highest := max(position.versions.values())):
        return Order.LATE
    is_newest = event.version > highest and len(position.versions) == len(position.handled)
    return Order.NEXT if is_newest else Order.UNSURE


def advance(position: Position | None, event: OrderKey, order: Order) -> Position:
    """The position once `event` has run. It only moves forward."""
    if position and _slips_in_before(event, position):
        return replace(position, before=advance(position.before, event, order))
    unsure = order is Order.UNSURE
    version = {} if event.version is None else {event.id: event.version}
    if position is None or event.created_at > position.at:
        return Position(event.created_at, {event.id: event.sequence}, event.id, unsure, version)
    if order is Order.LATE:
        return position
    others = [pair for pair in position.handled.items() if pair[0] != event.id][1 - REMEMBERED_TIES :]
    sequence = position.handled.get(event.id) if event.sequence is None else event.sequence
    handled = dict(others) | {event.id: sequence}
    versions = {name: each for name, each in position.versions.items() if name in handled} | version
    return Position(position.at, handled, event.id, position.unsure or unsure, versions)


def with_superseded(position: Position | None, event: OrderKey, by: str) -> Position:
    """The position once `event` has given way to another of its instant."""
    tied = replace(advance(position, event, Order.UNSURE), last=by)
    if position and position.is_provisional:
        return replace(tied, is_provisional=True, before=position.before)
    has_run_one = position and position.at == event.created_at
    return tied if has_run_one else replace(tied, is_provisional=True, before=position)


def is_newer(event: OrderKey, other: OrderKey) -> bool | None:
    """Whether `event` happened after `other`. None in a tie that nothing orders."""
    if event.created_at != other.created_at:
        earlier, later = sorted((event, other), key=lambda each: each.created_at)
        return (event is later) != _came_first(later, dated_earlier=earlier)
    for ours, theirs in ((event.sequence, other.sequence), (event.version, other.version)):
        if ours is not None and theirs is not None and ours != theirs:
            return ours > theirs
    return None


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
    """By time, except where close events have sequences that say otherwise. Versions order a tie."""
    ordered: list[R] = []
    by_time = sorted(events, key=lambda each: sort_key(each.order_key, each.rank))
    instants = groupby(by_time, lambda each: each.order_key.created_at)
    for event in (each for _, tie in instants for each in _in_order_of_version(list(tie))):
        place = len(ordered)
        while place and _came_first(event.order_key, dated_earlier=ordered[place - 1].order_key):
            place -= 1
        ordered.insert(place, event)
    return ordered


def _in_order_of_version(tie: list[R]) -> list[R]:
    """Those that have a version change places among themselves, but never against their sequences."""

    def rearranged(places: list[int]) -> list[R]:
        moved = sorted((tie[place] for place in places), key=lambda each: each.order_key.version or 0)
        new = dict(zip(places, moved, strict=True))
        return [new.get(place, each) for place, each in enumerate(tie)]

    def sequences(events: list[R]) -> list[int]:
        return [each.order_key.sequence for each in events if each.order_key.sequence is not None]

    places = [place for place, each in enumerate(tie) if each.order_key.version is not None]
    if len(places) < 2:
        return tie
    if sequences(by_version := rearranged(places)) == sequences(tie):
        return by_version
    return rearranged([place for place in places if tie[place].order_key.sequence is None])


def _came_first(event: OrderKey, dated_earlier: OrderKey) -> bool:
    if event.sequence is None or dated_earlier.sequence is None or event.sequence >= dated_earlier.sequence:
        return False
    gap = event.created_at - dated_earlier.created_at
    restarted = gap > LARGEST_CLOCK_SLIP and event.sequence * 2 < dated_earlier.sequence
    return gap <= SEQUENCE_REACH and not restarted
