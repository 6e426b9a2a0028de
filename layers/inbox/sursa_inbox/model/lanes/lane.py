"""A lane: one consumer's progress on one object. Each method returns the lane after a step."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Self

from sursa_inbox.errors import Busy
from sursa_inbox.model.consumers.spec import Late
from sursa_inbox.model.events.order import (
    Order,
    OrderKey,
    Position,
    advance,
    compare,
    is_newer,
    sort_key,
    with_superseded,
)
from sursa_inbox.model.events.stored_event import (
    CORRECTION,
    Failure,
    Outcome,
    Result,
    Source,
    StoredEvent,
    split_run_id,
)
from sursa_inbox.model.lanes.attempts import Attempts, Block, BlockReason
from sursa_inbox.model.lanes.backlog import Backlog
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.timers import Timers
from sursa_inbox.model.lease import Leasable
from sursa_inbox.model.mirrors.copy import Copy

# These keep a lane within DynamoDB's item size.
REMEMBERED_ATTEMPTS = 8
MOST_IN_A_BATCH = 200  # of one lane's events
REMEMBERED_RESULTS = 8
REMEMBERED_COMMANDS = 16
REMEMBERED_SKIPS = 100


class WorkKind(StrEnum):
    """What a lane waits for. The index lists each consumer's lanes by kind, then by due time."""

    COMMAND = "command"  # an operator's command or a tie correction, which a pause does not hold back
    LIVE = "live"  # a first attempt
    RETRY = "retry"
    TIMER = "timer"
    BULK = "bulk"  # a job's work, which gives way to the others
    PARKED = "parked"  # an operator's decision


# These wait for a batch to fill. A retry or a timer has waited already.
UNTRIED = (WorkKind.LIVE, WorkKind.BULK)
PLANNED = (WorkKind.LIVE, WorkKind.TIMER)  # such a lane waits on purpose while its `since` is ahead


@dataclass(frozen=True)
class Finished:
    """A result. It is written here first, so a crash before it reaches the event repeats nothing."""

    dispatch_id: str
    created_at: datetime
    result: Result

    @property
    def event(self) -> str:
        return self.dispatch_id.partition(" ")[0]


@dataclass(frozen=True)
class Running:
    """The call that has the lane's lease."""

    event: str  # the call's first event on this lane
    since: datetime
    last: OrderKey | None = None  # and its last, if it has several

    def has(self, event: OrderKey) -> bool:
        """Whether the call includes this event, which must be one that waits on the lane."""
        return event.id == self.event or (self.last is not None and is_newer(event, self.last) is not True)


@dataclass(frozen=True)
class Lane(Leasable):
    partition: str
    consumer: str
    late: Late | None = None
    position: Position | None = None
    finished: tuple[Finished, ...] = ()
    attempts: dict[str, Attempts] = field(default_factory=dict)
    has_forgotten_attempts: bool = False  # more of what waits was tried than a lane remembers
    backlog: Backlog | None = None
    generation: int = 0  # counts the changes to the backlog other than a newer event at its end
    block: Block | None = None
    catalog: str | None = None  # if a module was not imported: the deployment that its backlog was offered to
    offered_again_at: datetime | None = None  # when the events kept for such a module became new again
    commands: tuple[Command, ...] = ()
    applied: tuple[str, ...] = ()  # the ids of the last commands, so that one sent twice is carried out once
    skipped: tuple[str, ...] = ()  # the events that an operator has skipped, which may outlive their rows
    copy: Copy = field(default_factory=Copy)
    timers: Timers = field(default_factory=Timers)
    timers_ended: int = 0  # a timer moves no position, so only this shows another processor that one has run
    running: Running | None = None
    cancellers: dict[str, OrderKey] = field(default_factory=dict)  # the newest of each type in an `unless`
    version: str = field(default="", compare=False)

    @property
    def is_parked(self) -> bool:
        return self.block is not None and self.block.until is None

    @property
    def is_debouncing(self) -> bool:
        return self.block is not None and self.block.reason is BlockReason.DEBOUNCING

    @property
    def planned_until(self) -> datetime | None:
        """When its next work is due, if it waits for nothing but a debounce or a timer."""
        if not (self.timers or self.is_debouncing) or self.commands or self.correction():
            return None
        if self.backlog and not self.is_debouncing:
            return None
        return min(
            filter(None, (self.block.until if self.block else None, self.timers.next_at)), default=None
        )

    @property
    def is_bulk(self) -> bool:
        return self.backlog is not None and self.backlog.bulk

    @property
    def queued(self) -> int:
        return self.backlog.events if self.backlog else 0

    @property
    def queued_to_run(self) -> int:
        """How many of the waiting events will run. Of a debounced burst, only the newest will."""
        return min(self.queued, 1) if self.is_debouncing else self.queued

    @property
    def stuck_since(self) -> datetime | None:
        return self.backlog.since if self.backlog else None

    @property
    def backlog_end(self) -> OrderKey | None:
        return self.backlog.end if self.backlog else None

    @property
    def batch_limit(self) -> int | None:
        return self.backlog.batch_limit if self.backlog else None

    @property
    def only_waiting(self) -> OrderKey | None:
        """The event that waits, if the lane itself shows that there is no other."""
        backlog = self.backlog
        if not (
            backlog
            and (last := backlog.end)
            and last.id
            and last.created_at == backlog.start
            and backlog.events == 1
        ):
            return None
        # One of the same instant may have run, and still wait for its result to be written.
        return None if any(each.created_at >= last.created_at for each in self.finished) else last

    def call(self, now: datetime) -> Running | None:
        return self.running if self.is_leased(now) else None

    def released(self) -> Self:
        return replace(super().released(), running=None)

    def is_idle(self, now: datetime) -> bool:
        return self.backlog is None and not self.commands and not self.is_leased(now)

    def can_drain(self, now: datetime) -> bool:
        if self.is_leased(now):
            return False
        if self.backlog is None or self.is_debouncing:
            return (until := self.planned_until) is not None and until <= now
        return self.block is None or (self.block.until is not None and self.block.until <= now)

    def has_only_grown_since(self, read: Self) -> bool:
        """Whether a decision made on `read` still holds: at most, newer events have been filed."""
        return self.with_growth_of(read) == read

    def with_growth_of(self, other: Self) -> Self:
        lane, grown = self, other.backlog
        if other.timers != self.timers or other.cancellers != self.cancellers:
            lane = replace(self, timers=other.timers, cancellers=other.cancellers)
        if grown is None or grown is self.backlog:
            return lane
        return lane.amended(end=grown.end, bulk=grown.bulk, events=grown.events)

    def correction(self) -> str | None:
        """The event to run again, if a tie ended on the wrong one and nothing newer is on its way."""
        if self.late != "skip" or self.position is None or self.backlog is not None:
            return None
        return self.position.true_newest()

    def work(self, now: datetime) -> tuple[WorkKind, datetime] | None:
        """What the lane waits for, and when that is due. For a parked lane, since when it has waited."""
        if self.commands or self.correction():
            kind, due = WorkKind.COMMAND, now
        elif until := self.planned_until:
            kind, due = self._past_batches(
                WorkKind.TIMER if until == self.timers.next_at else WorkKind.LIVE, until
            )
        elif self.backlog is None:
            return None
        elif self.is_parked:
            return WorkKind.PARKED, self.backlog.since or now
        elif self.block and self.block.until:
            kind, due = WorkKind.RETRY, self.block.until
        else:
            untried = (
                WorkKind.BULK if self.backlog.bulk else WorkKind.RETRY if self.attempts else WorkKind.LIVE
            )
            kind, due = self._past_batches(
                WorkKind.RETRY if self.batch_limit else untried,
                self.backlog.ready_at or self.backlog.since or now,
            )
        return kind, max(due, self.lease_ends or due)

    def _past_batches(self, kind: WorkKind, due: datetime) -> tuple[WorkKind, datetime]:
        """A timer waits for no batch to fill."""
        wait, timer_at = self.timers.batch_wait, self.timers.next_at if self.timers.batch_wait else None
        if timer_at and kind in UNTRIED and timer_at < due + timedelta(seconds=wait):
            return WorkKind.TIMER, timer_at
        return kind, due

    def judge(self, event: StoredEvent, late: Late, retention: timedelta) -> Order | Outcome:
        """The order in which to hand the event over, or its outcome if it is not to run."""
        order = compare(event.order_key, self.position)
        if rerun := event.reruns.get(self.consumer):
            in_order = late == "skip" or rerun.startswith(CORRECTION)
            return Order.NEXT if in_order else order
        may_be_forgotten = event.received_at - event.created_at > retention
        if self.position and event.id in self.position.handled:
            return Outcome.EXPIRED if may_be_forgotten else Outcome.DONE
        if order is Order.LATE and may_be_forgotten:
            return Outcome.EXPIRED
        return Outcome.LATE if order is Order.LATE and late == "skip" else order

    def is_rewound_by(self, event: StoredEvent) -> bool:
        """Whether this is a rerun of an event that is older than the position."""
        position = self.position
        older = position is not None and event.created_at < position.at and event.id not in position.handled
        return older and self.consumer in event.reruns

    def with_waiting(self, event: StoredEvent, now: datetime) -> Self:
        """The event joins the backlog. That changes the lane, so that whoever has it open learns of it.

        Only what comes out of order starts a new generation, or a busy object's listing would never hold.
        """
        key, backlog, is_sync = event.order_key, self.backlog, event.source is Source.SYNC
        if backlog is None:
            return replace(self, backlog=Backlog(event.created_at, key, now, event.received_at, 1, is_sync))
        if backlog.end and backlog.end.id == event.id and not (event.offered or event.waiting):
            return self  # two passes are filing it
        lane = self.amended(bulk=backlog.bulk and is_sync)
        if backlog.end and sort_key(key, 0)[:-1] > sort_key(backlog.end, 0)[:-1]:
            only = self.only_waiting
            return lane.amended(end=key, events=backlog.events + 1, first=only.id if only else backlog.first)
        goes_first = event.created_at <= backlog.start and self.block and self.block.event != event.id
        lane = lane.with_backlog(event.created_at, now)
        if backlog.end:
            lane = lane.amended(end=OrderKey("", max(backlog.end.created_at, event.created_at)))
        return replace(lane, block=None if goes_first else self.block)

    def with_backlog(self, start: datetime, now: datetime, count: int = 1) -> Self:
        """`count` events from `start` on may wait, in any place among those that did before."""
        old = self.backlog or Backlog(start)
        backlog = replace(
            old,
            start=min(start, old.start),
            end=OrderKey("", max(start, now, old.end.created_at if old.end else now)),
            events=old.events + count,
            since=old.since or now,
            ready_at=old.ready_at or now,
            first=None,
        )
        return replace(self, backlog=backlog, generation=self.generation + 1)

    def amended(self, **changes: Any) -> Self:
        """With these changes to its backlog, if it has one."""
        return replace(self, backlog=replace(self.backlog, **changes)) if self.backlog else self

    def drained_to(self, start: datetime, now: datetime) -> Self:
        """No event older than `start` waits any longer. The lane goes to the back of its consumer's queue."""
        if (backlog := self.backlog) is None:
            return self
        since = backlog.since and min(backlog.since, now)
        # A timer may be due after all events.
        start = min(start, backlog.end.created_at) if backlog.end else start
        backlog = replace(backlog, start=max(start, backlog.start), ready_at=now, since=since, first=None)
        return replace(self, backlog=backlog, block=None)

    def blocked(self, event: StoredEvent, block: Block, now: datetime) -> Self:
        return (self if self.backlog else self.with_waiting(event, now)).with_block(block)

    def with_block(self, block: Block) -> Self:
        """The time of a debounce does not count as being behind."""
        lane = replace(self, block=block)
        return lane.amended(since=block.until) if lane.is_debouncing else lane

    def cleared(self) -> Self:
        finished = self.finished[-REMEMBERED_RESULTS:]
        attempts = {
            name: each for name, each in self.attempts.items() if self.timers and split_run_id(name)[1]
        }
        forgotten = self.has_forgotten_attempts and bool(self.timers)
        return replace(
            self.released(),
            backlog=None,
            block=None,
            attempts=attempts,
            has_forgotten_attempts=forgotten,
            catalog=None,
            finished=finished,
        )

    def without_timers(self, timer_ids: Collection[str]) -> Self:
        if not timer_ids:
            return self
        return replace(
            self.unblocked(*timer_ids),
            timers=self.timers.without(timer_ids),
            timers_ended=self.timers_ended + 1,
            attempts={name: each for name, each in self.attempts.items() if name not in timer_ids},
        )

    def may_have_tried(self, event: str) -> bool:
        if event in self.attempts or self.has_forgotten_attempts:
            return True
        return any(each.event == event for each in self.finished)

    def with_attempts(self, event: str, attempts: Attempts | None) -> Self:
        others = [pair for pair in self.attempts.items() if pair[0] != event]
        lane = self if len(others) < REMEMBERED_ATTEMPTS else replace(self, has_forgotten_attempts=True)
        kept = dict(others[1 - REMEMBERED_ATTEMPTS :])
        return replace(lane, attempts=kept | ({event: attempts} if attempts else {}))

    def with_sequence(self, event: StoredEvent) -> Self:
        return replace(self, position=self.position.with_sequence(event.order_key)) if self.position else self

    def ran(self, event: StoredEvent, order: Order, late: Late) -> Self:
        order = Order.LATE if self.is_rewound_by(event) else order
        return replace(self, late=late, position=advance(self.position, event.order_key, order))

    def passed(self, event: str) -> Self:
        """`event` will not run. If a tie was to end on it, the tie stays as it is."""
        if self.position and self.position.true_newest() == event:
            return replace(self, position=replace(self.position, last=event))
        return self

    def superseded(self, event: StoredEvent, by: OrderKey) -> Self:
        """If nothing orders the two, both count as handled, so that their sequences can still correct the tie."""
        position = self.position
        if by.created_at != event.created_at or (position and position.at > event.created_at):
            return self
        if is_newer(by, event.order_key) and not (position and position.last == event.id):
            return self
        return replace(self, position=with_superseded(position, event.order_key, by.id))

    def must_record(self, event: StoredEvent) -> bool:
        """Whether the event's result goes on the lane even without a call. A timer's never does."""
        return not event.origin and (event.id in self.attempts or self.consumer in event.reruns)

    def finish(self, event: StoredEvent, result: Result) -> Self:
        return self.finish_all([(event, result)])

    def finish_all(self, results: Sequence[tuple[StoredEvent, Result]]) -> Self:
        ids = {event.id for event, _ in results}
        attempts = {name: each for name, each in self.attempts.items() if name not in ids}
        # Events go oldest first, so the result of an older one is on its row. A newer one's may not be.
        oldest = min(event.created_at for event, _ in results)
        unsettled = [each for each in self.finished if each.created_at >= oldest]
        # The messages go to the event's row alone, so that they expire with it. So does the time, to save space.
        added = [
            Finished(
                event.dispatch_id(self.consumer), event.created_at, replace(result.without_text(), time=None)
            )
            for event, result in results
        ]
        # A backlog may hold a batch whose results are on no event yet.
        most = 2 * MOST_IN_A_BATCH if self.backlog else REMEMBERED_RESULTS
        backlog = replace(self.backlog, first=None) if self.backlog and self.backlog.first else self.backlog
        return replace(self, attempts=attempts, finished=(*unsettled, *added)[-most:], backlog=backlog)

    def result_of(self, event: StoredEvent) -> Result | None:
        return next(
            (each.result for each in self.finished if each.dispatch_id == event.dispatch_id(self.consumer)),
            None,
        )

    def settled(self, event: StoredEvent) -> StoredEvent:
        """The event as it will be once a result that only the lane has so far is written to it."""
        result = self.result_of(event)
        return event.finished_by(self.consumer, result) if result else event

    def would_stay_behind_without(self, event: StoredEvent) -> bool:
        """A replay takes a copy of state back in time, and this is the event that brings it up to date."""
        newest = self.position is not None and self.position.at == event.created_at
        replaying = self.consumer in event.reruns or any(
            each.action is Action.REPLAY for each in self.commands
        )
        return self.late == "skip" and newest and replaying

    def commanded(self, command: Command) -> Self:
        if command.id in (*self.applied, *(each.id for each in self.commands)):
            return self
        if len(self.commands) >= REMEMBERED_COMMANDS and command.action is not Action.RETIRE:
            raise Busy(
                f"{self.consumer} has too many commands waiting on this object. Is the processor running?"
            )
        return replace(self, commands=(*self.commands, command))

    def carried_out(self, command: Command) -> Self:
        others = tuple(each for each in self.commands if each.id != command.id)
        return replace(self, commands=others, applied=(*self.applied, command.id)[-REMEMBERED_COMMANDS:])

    def retried(self, event: str, now: datetime, *, accept_absence: bool = False) -> Self:
        """The event has all its attempts again, and the first is due now."""
        if attempts := self.attempts.get(event):
            accepted = accept_absence and attempts.absence_doubted
            attempts = replace(attempts, used=0, retry_at=now, absence_accepted=accepted)
        return self.with_attempts(event, attempts).unblocked(event)

    def with_object_changed(self, now: datetime) -> Self:
        """A mirror reads the current state, so a change may have fixed what it failed on. The try is free."""
        attempts = self.attempts.get(self.block.event) if self.block else None
        if not (self.block and attempts and (attempts.total or attempts.absence)):
            return self
        again = replace(attempts, used=max(attempts.used - 1, 0), retry_at=now)
        return self.with_attempts(self.block.event, again).unblocked(self.block.event)

    def without_finished_messages(self) -> Self:
        finished = (replace(each, result=replace(each.result, failures=())) for each in self.finished)
        return replace(self, finished=tuple(finished))

    def with_skip(self, event: str) -> Self:
        others = tuple(each for each in self.skipped if each != event)
        return replace(self, skipped=(*others, event)[-REMEMBERED_SKIPS:]).unblocked(event)

    def unblocked(self, *events: str) -> Self:
        return replace(self, block=None) if self.block and self.block.event in events else self

    def mentions(self) -> set[str]:
        """The events whose error messages may be here, that block the lane, or that have a timer on it."""
        finished = (each.event for each in self.finished if each.result.failures)
        runs = {*self.attempts, *finished, *([self.block.event] if self.block else [])}
        return {split_run_id(each)[0] for each in runs} | {each.event.id for each in self.timers.listed}

    def without_failures(self, run: str, failures: Collection[Failure]) -> Self:
        """The failure that a claim presumes is in no result, and so stays to explain a crash."""
        if (attempts := self.attempts.get(run)) is None:
            return self
        left = tuple(each for each in attempts.failures if each not in failures)
        return replace(self, attempts=self.attempts | {run: replace(attempts, failures=left)})

    def without_messages(self, *events: str) -> Self:
        attempts = {
            name: replace(each, failures=()) if name in events or split_run_id(name)[0] in events else each
            for name, each in self.attempts.items()
        }
        return replace(self, attempts=attempts).without_finished_messages()
