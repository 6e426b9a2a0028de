"""One consumer's calls, from their claims to their records. This is the one place that starts a handler."""

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import Any

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.claim import LEASE
from sursa_inbox.scheduler import tuning
from sursa_inbox.scheduler.instructions import Extend, Recheck, Record, Renew, Start
from sursa_inbox.scheduler.lease import ConsumerLease
from sursa_inbox.scheduler.moment import LONG_AGO, Moment
from sursa_inbox.scheduler.news import Claimed, Rechecked, Renewed, Replied, Started


class Phase(Enum):
    CLAIMING = auto()
    CLAIMED = auto()
    RECHECKING = auto()
    STARTING = auto()  # only with a rate, which counts from the moment that the handler has its call
    RUNNING = auto()
    OVER = auto()  # the handler has ended, or will not start
    RECORDING = auto()


NOT_STARTED = (Phase.CLAIMING, Phase.CLAIMED, Phase.RECHECKING, Phase.STARTING)


@dataclass(slots=True)
class Call:
    spec: Spec
    partition: str
    since: datetime
    size: int  # of its bodies. Until they are read, the most that it could be.
    lease: ConsumerLease | None  # the consumer's, if the call needs it and no later holder counts the call
    for_offer: bool = False  # its object waits for it
    probe_of: datetime | None = None  # the due time of the lane that it probes
    phase: Phase = Phase.CLAIMING
    handle: Any = None
    read_at: datetime = LONG_AGO
    lanes_leased_until: datetime = LONG_AGO
    renew_at: datetime | None = None  # None while a renewal is under way
    stop_at: datetime | None = None
    too_slow: bool = False  # its events could not be read again within `FRESH_FOR`

    @property
    def takes_a_slot(self) -> bool:
        return self.phase not in (Phase.OVER, Phase.RECORDING)

    def apply(self, news: Claimed | Rechecked | Started | Renewed | Replied, now: datetime) -> None:
        match news:
            case Claimed():
                self.phase, self.handle, self.partition = Phase.CLAIMED, news.handle, news.partition
                self.read_at, self.size = news.read_at, news.size
                self._leased(news.lease_ends)
            case Rechecked(read_at=read_at):
                self.too_slow = read_at is not None and now - read_at > tuning.FRESH_FOR
                self.phase = Phase.CLAIMED if read_at and not self.too_slow else Phase.OVER
                self.read_at = read_at or self.read_at
            case Started():
                self.phase = Phase.RUNNING
                if self.lease:
                    self.lease.last_call_at = news.at
            case Renewed(lease_ends=None):
                self.renew_at = now + tuning.RENEW_AGAIN_AFTER
            case Renewed(lease_ends=datetime() as ends):
                self._leased(ends)
            case Replied():
                self.phase = Phase.OVER

    def plan(self, moment: Moment, *, is_wanted: bool, is_next: bool) -> None:
        """`is_next`: no call of its consumer is ahead of it, as a rate needs."""
        if self.phase is Phase.CLAIMED:
            self._plan_start(moment, is_wanted=is_wanted, is_next=is_next)
        elif self.phase in (Phase.STARTING, Phase.RUNNING):
            if self.renew_at and moment.has_come(self.renew_at):
                self.renew_at = None
                moment.do(Renew(self.handle))
            if (stop_at := self._stop_at) != self.stop_at:
                self.stop_at = stop_at
                moment.do(Extend(self.handle, stop_at))
        if self.phase is Phase.OVER and self.renew_at:  # a renewal and the record must not cross
            self.phase = Phase.RECORDING
            moment.do(Record(self.handle, self.too_slow))

    def _plan_start(self, moment: Moment, *, is_wanted: bool, is_next: bool) -> None:
        now, interval = moment.now, self.spec.interval
        not_after = now + tuning.FRESH_FOR / 2
        is_covered = self.lease is None or self.lease.covers(interval, not_after)
        if not (
            is_wanted and is_covered and now + 2 * tuning.STOP_BEFORE_LEASE_ENDS < self.lanes_leased_until
        ):
            self.phase = Phase.OVER
        elif interval and not (
            is_next and self.lease and moment.has_come(self.lease.next_start(interval, now))
        ):
            return
        elif now - self.read_at > tuning.FRESH_FOR:
            self.phase = Phase.RECHECKING
            moment.do(Recheck(self.handle))
        else:
            self.phase, self.stop_at = Phase.STARTING if interval else Phase.RUNNING, self._stop_at
            moment.do(Start(self.handle, not_after, self.stop_at))
            if self.renew_at:
                moment.has_come(max(self.renew_at, not_after))

    @property
    def _stop_at(self) -> datetime:
        ends = min(self.lanes_leased_until, self.lease.ends) if self.lease else self.lanes_leased_until
        return ends - tuning.STOP_BEFORE_LEASE_ENDS

    def _leased(self, ends: datetime) -> None:
        self.lanes_leased_until, self.renew_at = ends, ends - LEASE + tuning.RENEW_AFTER
