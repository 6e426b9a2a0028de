"""Every event that happened, and pages of them in any listing order."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from heapq import heappop, heappush

from .access import Place, matches
from .responses import Json

# An event's second, its rank within that second, and its index among all events.
Position = tuple[int, int, int]

FEW = 32


@dataclass(frozen=True, slots=True)
class Entry:
    event: Json
    sequence: int
    second: int
    lot: int
    place: Place
    # By endpoint id, for the endpoints that existed when the event happened.
    audience: dict[str, bool]
    # Set for an event that reaches the feed late.
    appears_at: datetime | None = None


@dataclass
class _Index:
    positions: list[Position] = field(default_factory=list)
    entries_seen: int = 0


class Feed:
    def __init__(self, now: Callable[[], datetime]) -> None:
        self._now = now
        self._late: list[tuple[datetime, int, Entry]] = []
        self.by_id: dict[str, Entry] = {}
        self._entries: list[Entry] = []
        self._indexes: dict[tuple[str, str], _Index] = {}

    def add(self, entry: Entry) -> None:
        if entry.appears_at:
            heappush(self._late, (entry.appears_at, entry.sequence, entry))
        else:
            self._entries.append(entry)
        self.by_id[entry.event["id"]] = entry

    def shows(self, entry: Entry) -> bool:
        return entry.appears_at is None or entry.appears_at <= self._now()

    def page(
        self, mask: str, since: float, after: Position | None, size: int, *, newest_first: bool, ties: str
    ) -> tuple[list[Json], Position | None]:
        """A page, and the position to go on from. Unlike an offset, a position survives new events."""
        while self._late and self.shows(self._late[0][2]):
            self._entries.append(heappop(self._late)[2])
        positions = self._positions(mask, ties)
        start, end = bisect_left(positions, since, key=lambda position: position[0]), len(positions)
        if after and newest_first:
            end = bisect_left(positions, after)
        elif after:
            start = max(start, bisect_right(positions, after))
        chosen = (
            positions[max(start, end - size) : end][::-1] if newest_first else positions[start : start + size]
        )
        events = [self._entries[index].event for _, _, index in chosen]
        return events, chosen[-1] if end - start > size else None

    def _positions(self, mask: str, ties: str) -> list[Position]:
        # Indexes catch up when they are read, which keeps `add` constant.
        index = self._indexes.setdefault((mask, ties), _Index())
        fresh = [
            (entry.second, _rank(entry, ties), number)
            for number, entry in enumerate(self._entries[index.entries_seen :], index.entries_seen)
            if matches((mask,), entry.event["type"])
        ]
        index.entries_seen = len(self._entries)
        if len(fresh) <= FEW:
            for position in fresh:
                insort(index.positions, position)
        else:
            index.positions.extend(fresh)
            index.positions.sort()
        return index.positions


def _rank(entry: Entry, ties: str) -> int:
    match ties:
        case "true":
            return entry.sequence
        case "reversed":
            return -entry.sequence
        case "shuffled":
            return entry.lot
    raise ValueError(f"tie_order is {ties!r}. Set it to 'true', 'reversed' or 'shuffled'.")
