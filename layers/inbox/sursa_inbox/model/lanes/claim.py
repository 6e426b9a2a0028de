"""What one call does to a lane. Each method takes the lane as the table has it, and returns what to write."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import Order, OrderKey
from sursa_inbox.model.events.stored_event import Result, StoredEvent
from sursa_inbox.model.lanes.attempts import Attempts
from sursa_inbox.model.lanes.decision import may_be_superseded
from sursa_inbox.model.lanes.lane import Lane, Running
from sursa_inbox.model.mirrors.copy import Reading

LEASE = timedelta(seconds=60)


@dataclass(frozen=True)
class Success:
    event: StoredEvent
    order: Order
    result: Result
    reading: Reading | None = None  # of its object, if the handler was given that


@dataclass(frozen=True)
class Claim:
    """Its lease keeps any other processor from starting a call on the lane."""

    spec: Spec
    read: Lane  # as it was when its events were chosen
    owner: str
    oldest_waiting: datetime  # of its events and those behind them

    def holds(self, found: Lane) -> bool:
        return found.lease_owner == self.owner

    def taken(
        self,
        found: Lane,
        first: str,
        presumed: Attempts,
        reading: Reading | None,
        size: int,
        now: datetime,
        last: OrderKey | None = None,
    ) -> Lane:
        """The lane with the lease, or as found if it has changed since it was read, which outdates the decision.

        The claim presumes that the call, of `size` events, fails, so that a crash counts. An event that is alone
        in its call loses an attempt, and a larger batch is split.
        """
        read = self.read
        if not found.has_only_grown_since(read):
            return found
        copy = read.copy.before_call(reading) if self.spec.mirrors else read.copy.of_a_consumer()
        lane = replace(
            read.drained_to(self.oldest_waiting, now), copy=copy, running=Running(first, now, last)
        )
        if self.spec.batch_size:
            lane = lane.amended(
                batch_limit=max(size // 2, 1), ready_at=read.backlog and read.backlog.ready_at
            )
        if size == 1:
            lane = lane.with_attempts(first, presumed)
        return lane.with_growth_of(found).leased(self.owner, now + LEASE)

    def renewed(self, found: Lane, now: datetime) -> Lane:
        return found.leased(self.owner, now + LEASE) if self.holds(found) else found

    def withdrawn(self, found: Lane, first: str, *, called: bool, split: bool) -> Lane:
        """With `split`, the lane's next batch is half as large."""
        if not self.holds(found):
            return found
        lane = found.released().with_attempts(first, self.read.attempts.get(first))
        if not called:
            lane = replace(lane, copy=replace(self.read.copy, asked_for=found.copy.asked_for))
            # It gets back its place in the consumer's queue.
            lane = lane.amended(ready_at=self.read.backlog.ready_at) if self.read.backlog else lane
        return lane if split else lane.amended(batch_limit=self.read.batch_limit)

    def recorded(
        self,
        found: Lane,
        successes: Sequence[Success],
        setback: tuple[StoredEvent, Attempts] | None,
        now: datetime,
        *,
        batch_limit: int | None = None,
        next_ready_at: datetime | None = None,
    ) -> Lane:
        """The first events have succeeded. The next had the setback, and those after it do not count."""
        if not self.holds(found):
            return found
        lane = found.released().amended(batch_limit=batch_limit)
        if successes:
            lane = self._succeeded(lane, successes)
        if setback is None:
            return lane.amended(ready_at=next_ready_at) if self.spec.batch_size else lane
        event, attempts = setback
        # With a limit, even a job's lane counts as a retry, and so does not wait for a batch to fill.
        lane = lane.with_attempts(event.id, attempts).amended(batch_limit=batch_limit or self.spec.batch_size)
        # A blocked lane is not listed, so results that are not on their events yet would stay here.
        # And a debounced event that has failed may have a newer one behind it, which supersedes it.
        if (
            successes
            or (found.backlog and may_be_superseded(event, self.spec))
            or self._is_overtaken(found, event)
        ):
            return lane
        return lane.blocked(event, attempts.block(event.id), now)

    def unchanged(
        self, found: Lane, event: StoredEvent, result: Result, reading: Reading, now: datetime
    ) -> Lane:
        """The mirror has the object as it was just read, so there is no call, and no lease is needed."""
        read = self.read
        if not found.has_only_grown_since(read):
            return found
        copy = replace(read.copy, is_mirror=True).given(reading, read.copy)
        lane = replace(read.drained_to(self.oldest_waiting, now), copy=copy)
        return lane.finish(event, result).with_growth_of(found)

    def _succeeded(self, lane: Lane, successes: Sequence[Success]) -> Lane:
        for each in successes:
            if reading := each.reading:
                copy = lane.copy.given(reading, self.read.copy)
                lane = replace(lane, copy=replace(copy, synced_at=reading.at) if self.spec.mirrors else copy)
            # A timer is alone in its call, moves no position, and has its result already.
            if each.event.origin:
                return lane.without_timers([each.event.id])
            lane = lane.ran(each.event, each.order, self.spec.late)
        lane = lane.amended(events=max(lane.queued - len(successes), 0))
        return lane.finish_all([(each.event, each.result) for each in successes])

    def _is_overtaken(self, found: Lane, event: StoredEvent) -> bool:
        """An older event, or one that cancels this, may have come during the call. It must not wait for a retry."""
        if found.backlog is None:
            return event.origin is not None and found.generation != self.read.generation
        return found.generation != self.read.generation or found.backlog.start < self.oldest_waiting
