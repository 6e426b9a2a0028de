"""A consumer's lease in the table, and the wake-up with which an invocation leaves a consumer."""

from dataclasses import replace
from datetime import datetime, timedelta
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.model.consumers.schedule import MOST_REQUESTS, Schedule
from sursa_inbox.model.lanes.claim import LEASE
from sursa_inbox.model.messages import WakeUp
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.scheduler.instructions import Leave, Release, TakeLease
from sursa_inbox.scheduler.news import LeaseHeld, LeaseNotHeld, Left, News
from sursa_inbox.scheduler.tuning import LONGEST_SLEEP, RENEW_AFTER
from sursa_inbox.storage.schedules import schedule_of


def take(invocation: Invocation, told: TakeLease) -> list[News]:
    return StoredLease(invocation, told.consumer).take(told.lanes, told.interval)


def attend(invocation: Invocation, consumer: str) -> None:
    row = schedule_of(invocation.inbox.table, consumer)
    row.change(lambda found: replace(found or Schedule(), attended_at=clock.now()))


def leave(invocation: Invocation, told: Leave) -> list[News]:
    """The lease goes first, or the wake-up could come while it is still held."""
    at, lanes, handed_over = told.wake_at, told.lanes, False
    is_delayed = at is not None and at > clock.now()
    booking = _Booking(
        at if is_delayed and invocation.can_hop else None, invocation.hops + 1, told.listed_from
    )
    with invocation.surviving_errors(consumer=told.consumer):
        if told.release:
            missed, handed_over = told.release.handle.release(told.release, booking), True
            if missed is not None:
                at, lanes, booking.is_needed = clock.now(), (*missed, *lanes), True
        elif booking.at:
            schedule_of(invocation.inbox.table, told.consumer).change(
                lambda found: booking.step(found or Schedule())
            )
    with invocation.surviving_errors(consumer=told.consumer):
        if at and booking.is_needed and invocation.can_hop:
            invocation.inbox.wake_queue.send(WakeUp(told.consumer, lanes, invocation.hops + 1), at)
    return [Left(told.consumer, handed_over)]


class _Booking:
    """Notes a delayed wake-up on the row, so that a consumer has one chain of them and not one for each failure."""

    def __init__(self, at: datetime | None, hops: int, listed_from: datetime) -> None:
        self.at = at if at and at > listed_from else None
        self._hops, self._listed_from = hops, listed_from
        self.is_needed = True

    def step(self, found: Schedule) -> Schedule:
        after = max(clock.now(), self._listed_from)
        self.is_needed = self.at is None or not found.has_wake_up_by(self.at, self._hops, after)
        return replace(found, wake_at=self.at, wake_hops=self._hops) if self.at and self.is_needed else found


class StoredLease:
    """While paced calls are near, the row gives the lease's end as the time of the last call.

    So a holder that dies leaves its successor a time that is safe, at the cost of no write for each call.
    """

    def __init__(self, invocation: Invocation, consumer: str) -> None:
        self._invocation, self._consumer = invocation, consumer
        self._row = schedule_of(invocation.inbox.table, consumer)
        self._owner = uuid4().hex
        self._found = Schedule()  # by the last change, before it wrote
        self._paced_until: datetime | None = None
        self._inherited: tuple[str, ...] = ()
        self._must_list_again = False  # more lanes were named than the row holds, and the index lags

    def take(self, lanes: tuple[str, ...], interval: float | None) -> list[News]:
        def step(row: Schedule | None) -> Schedule:
            found = self._found = row or Schedule()
            now, last = clock.now(), found.last_call_at
            if not found.is_free_for(self._owner, now):
                return found.with_wake_up(lanes)
            is_near = interval and (last is None or last + timedelta(seconds=interval) <= now + LONGEST_SLEEP)
            return self._extended(found, calls_soon=bool(is_near))

        written, found = self._row.change(step), self._found
        if written is None or written.lease_owner != self._owner:
            return [LeaseNotHeld(self._consumer)]
        self._inherited = found.still_running
        has_died = found.lease_owner is not None
        return [self._held(written, must_list=has_died)]

    def keep(self, *, calls_soon: bool) -> list[News]:
        def step(row: Schedule | None) -> Schedule | None:
            found = self._found = row or Schedule()
            if found.lease_owner != self._owner or found.lease_ends is None:
                return row
            is_old = found.lease_ends - clock.now() < LEASE - RENEW_AFTER
            must_write = is_old or found.woken or (calls_soon and found.last_call_at != found.lease_ends)
            return self._extended(found, calls_soon=calls_soon) if must_write else found

        written = self._row.change(step)
        if written is None or written.lease_owner != self._owner:
            return [LeaseNotHeld(self._consumer)]
        return [self._held(written, must_list=self._must_list_again)]

    def release(self, release: Release, booking: _Booking) -> tuple[str, ...] | None:
        """Returns the lanes that others have named since the last check. None if no wake-up is owed."""

        def step(row: Schedule | None) -> Schedule | None:
            found = self._found = row or Schedule()
            if found.lease_owner != self._owner:
                return row
            left = replace(
                found.released(),
                last_call_at=release.last_call_at,
                next_probe_at=release.next_probe_at,
                probes=release.probes,
                still_running=(*self._inherited, *release.running),
                has_backlog=release.has_backlog,
            )
            return left if found.woken or self._must_list_again else booking.step(left)

        self._row.change(step, from_last=True)
        return self._found.requests if self._found.woken or self._must_list_again else None

    def _extended(self, found: Schedule, *, calls_soon: bool) -> Schedule:
        ends = clock.now() + LEASE
        last_call_at = ends if calls_soon else found.last_call_at
        return replace(found.leased(self._owner, ends), woken=False, requests=(), last_call_at=last_call_at)

    def _held(self, written: Schedule, *, must_list: bool) -> LeaseHeld:
        found, ends = self._found, written.lease_ends
        assert ends is not None
        self._paced_until = ends if written.last_call_at == ends else self._paced_until
        self._must_list_again = len(found.requests) >= MOST_REQUESTS
        with self._invocation.surviving_errors(consumer=self._consumer):
            lanes = self._invocation.inbox.lanes.of_consumer(self._consumer, self._inherited)
            self._inherited = tuple(lane.partition for lane in lanes if lane.is_leased(clock.now()))
        return LeaseHeld(
            self._consumer,
            self,
            ends,
            found.last_call_at,
            found.next_probe_at,
            found.probes,
            self._paced_until,
            len(self._inherited),
            must_list or self._must_list_again or (found.woken and not found.requests),
            found.requests,
            found.has_backlog,
        )
