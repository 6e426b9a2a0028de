"""What a consumer pass and its calls share, to keep within the consumer's limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sursa_inbox import clock, threads
from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES

LEAD = timedelta(seconds=0.25)  # a paced call begins to read and claim this long before its time
MARGIN = 1.02  # on the interval, since a call takes a varying time to reach its handler


class Permit:
    """Until when a consumer pass holds its own lease. Its calls stop if that is not moved on."""

    def __init__(self, until: datetime) -> None:
        self.until = until
        self.handed_over = False  # the next pass counts the calls that are running, and no other may start
        self._running: set[str] = set()  # each call, by the partition of one of its lanes
        self._lock = threads.lock()

    def begin(self, partition: str) -> bool:
        with self._lock:
            allowed = self.until > clock.now() and not self.handed_over
            self._running.update([partition] if allowed else [])
            return allowed

    def end(self, partition: str) -> None:
        with self._lock:
            self._running.discard(partition)

    def hand_over(self) -> list[str]:
        with self._lock:
            self.handed_over = True
            return sorted(self._running)


class Pace:
    """Spaces the starts of a consumer's calls.

    The stored time of the last call is kept ahead of the true one, at `stored_until`, and no call starts after
    that. So a pass that dies leaves its successor a time that is safe, at the cost of few writes.
    """

    def __init__(self, last_call_at: datetime | None) -> None:
        self.stored_until: datetime | None = None
        self._last = last_call_at
        self._admitted: set[object] = set()  # the calls that are on their way to a start
        self._lock = threads.lock()

    def admits_at(self, interval: float, now: datetime) -> datetime:
        gap = timedelta(seconds=interval * MARGIN)
        # Read before `_last`: a call that starts meanwhile then counts twice, which is safe.
        ahead = len(self._admitted)
        return max(self._last + gap if self._last else now, now) + gap * ahead - LEAD

    def admit(self, call: object) -> None:
        self._admitted.add(call)

    def forget(self, call: object) -> None:
        self._admitted.discard(call)

    @contextmanager
    def turn(self, interval: float) -> Iterator[None]:
        with self._lock:
            if self._last and (wait := interval * MARGIN - (clock.now() - self._last).total_seconds()) > 0:
                clock.sleep(wait)
            yield

    @property
    def is_stored(self) -> bool:
        return self.stored_until is not None and clock.now() + LEAD < self.stored_until

    def note_start(self, call: object) -> None:
        self._last = clock.now()
        self.forget(call)

    def close(self) -> datetime | None:
        """The true time of the last call. No other starts until a new time is stored."""
        with self._lock:
            self.stored_until = None
            return self._last


@dataclass
class ByteBudget:
    """The bytes of one batch. Its first event is let in whatever its size."""

    used: int = 0
    is_spent: bool = False
    _lock: Any = field(default_factory=lambda: threads.lock())

    def take(self, size: int) -> bool:
        with self._lock:
            self.is_spent |= self.used > 0 and self.used + size > LARGEST_BATCH_BYTES
            self.used += 0 if self.is_spent else size
            return not self.is_spent
