"""A consumer's own row. Its lease has one holder, which is what makes the consumer's limits exact."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from sursa_inbox.model.lease import Leasable

ATTEND_EVERY = timedelta(seconds=30)
MOST_REQUESTS = 12  # keeps the row within one write unit. The index lists the rest, a moment later.


@dataclass(frozen=True)
class Schedule(Leasable):
    woken: bool = False  # a wake-up found the lease held, and its owner has yet to look
    requests: tuple[str, ...] = ()  # the lanes that such wake-ups named, by partition
    wake_at: datetime | None = None  # a delayed wake-up is on its way
    next_probe_at: datetime | None = None
    probes: int = 0
    still_running: tuple[str, ...] = ()  # the lanes on which an earlier holder left calls, by partition
    last_call_at: datetime | None = None  # of a paced consumer. While calls are made, the lease's end.
    wake_hops: int = 0  # of the delayed wake-up
    has_backlog: bool = False  # the last holder left due lanes, which the next must list
    attended_at: datetime | None = None  # a processor without the lease was working through an old backlog

    def with_wake_up(self, lanes: Iterable[str]) -> Self:
        requests = tuple(dict.fromkeys((*self.requests, *lanes)))
        return replace(self, woken=True, requests=requests[-MOST_REQUESTS:])

    def is_attended(self, now: datetime) -> bool:
        return self.is_leased(now) or (
            self.attended_at is not None and now - self.attended_at < 2 * ATTEND_EVERY
        )

    def has_wake_up_by(self, moment: datetime, hops: int, after: datetime) -> bool:
        """One with more hops does not count, since its chain would end sooner."""
        return self.wake_at is not None and after < self.wake_at <= moment and self.wake_hops <= hops
