"""A consumer's lease, as one invocation knows it.

Only its holder carries out commands, probes an open breaker, or calls a consumer that has limits. That is what
makes a rate and a concurrency exact over all processors.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sursa_inbox.scheduler import tuning
from sursa_inbox.scheduler.instructions import KeepLease, Release
from sursa_inbox.scheduler.moment import Moment
from sursa_inbox.scheduler.news import LeaseHeld


@dataclass(slots=True)
class ConsumerLease:
    handle: Any
    ends: datetime
    last_call_at: datetime | None
    next_probe_at: datetime | None
    probes: int
    paced_until: datetime | None
    inherited_calls: int
    check_at: datetime | None  # None while a check is under way
    has_unlisted: bool = False  # the last holder left due lanes, which are listed once a call is near

    @classmethod
    def taken(cls, news: LeaseHeld, now: datetime) -> "ConsumerLease":
        left = news.last_call_at, news.next_probe_at, news.probes
        return cls(
            news.handle,
            news.ends,
            *left,
            news.paced_until,
            news.inherited_calls,
            now + tuning.CHECK_LEASE_EVERY,
        )

    def checked(self, news: LeaseHeld | None, now: datetime) -> None:
        self.check_at = now + tuning.CHECK_LEASE_EVERY
        if news:
            self.ends, self.paced_until, self.inherited_calls = (
                news.ends,
                news.paced_until,
                news.inherited_calls,
            )

    def next_start(self, interval: float | None, now: datetime, ahead: int = 0) -> datetime:
        """The earliest time for a call that has `ahead` others before it."""
        if not interval:
            return now
        gap = timedelta(seconds=interval * tuning.RATE_MARGIN)
        return max(self.last_call_at + gap if self.last_call_at else now, now) + gap * ahead

    def covers(self, interval: float | None, start: datetime) -> bool:
        """Whether a call may start by then, so that neither a crash nor the lease's end breaks the limits."""
        is_paced = not interval or (self.paced_until is not None and start < self.paced_until)
        return is_paced and start < self.ends - 2 * tuning.STOP_BEFORE_LEASE_ENDS

    def plan_check(self, consumer: str, interval: float | None, moment: Moment) -> None:
        if self.check_at and moment.has_come(self.check_at):
            calls_soon = (
                bool(interval) and self.next_start(interval, moment.now) <= moment.now + tuning.LONGEST_SLEEP
            )
            self.check_at = None
            moment.do(KeepLease(consumer, self.handle, calls_soon))

    def release(self, running: tuple[str, ...], *, has_backlog: bool) -> Release:
        return Release(
            self.handle,
            self.last_call_at,
            self.next_probe_at,
            self.probes,
            running,
            has_backlog or self.has_unlisted,
        )
