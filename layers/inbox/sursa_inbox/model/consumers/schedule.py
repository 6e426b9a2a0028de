"""One consumer's passes. Its lease allows one at a time, which is what makes the consumer's limits exact."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from sursa_inbox.model.lease import Leasable

MOST_REQUESTS = 12  # keeps the row within one write unit. The index lists the rest, a moment later.


@dataclass(frozen=True)
class Schedule(Leasable):
    woken: bool = False  # a wake-up found the lease held, and its owner has yet to look
    requests: tuple[str, ...] = ()  # the lanes that such wake-ups named, by partition
    wake_at: datetime | None = None  # a delayed wake-up is on its way
    next_probe_at: datetime | None = None
    probes: int = 0
    still_running: tuple[str, ...] = ()  # the lanes on which an earlier pass left calls, by partition
    last_call_at: datetime | None = (
        None  # of a paced consumer. While a pass makes calls, up to a minute ahead.
    )

    def with_wake_up(self, lanes: Iterable[str]) -> Self:
        requests = tuple(dict.fromkeys((*self.requests, *lanes)))
        return replace(self, woken=True, requests=requests[-MOST_REQUESTS:])

    def without_requests(self, taken: Self) -> Self:
        """Unless more have come since `taken` was read."""
        return replace(self, woken=False, requests=()) if self.requests == taken.requests else self

    def has_wake_up_by(self, moment: datetime, now: datetime) -> bool:
        return self.wake_at is not None and now < self.wake_at <= moment
