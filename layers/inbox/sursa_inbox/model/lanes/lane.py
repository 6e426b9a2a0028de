"""A lane: one consumer's progress on one object. Each method returns the lane after a step."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, Self

from sursa_inbox.errors import Busy
from sursa_inbox.model.consumers.spec import Late
from sursa_inbox.model.endpoint.scope import Location
from sursa_inbox.model.events.order import Order, OrderKey, Position, advance, compare, sort_key
from sursa_inbox.model.events.stored_event import CORRECTION, Failure, Outcome, Result, Source, StoredEvent
from sursa_inbox.model.lanes.backlog import Backlog
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lease import Leasable
from sursa_inbox.model.mirrors.copy import Copy

# These keep a lane within DynamoDB's item size.
REMEMBERED_ATTEMPTS = 8
REMEMBERED_FAILURES = 3
MOST_IN_A_BATCH = 200  # of one lane's events
REMEMBERED_RESULTS = 8
REMEMBERED_COMMANDS = 16
REMEMBERED_SKIPS = 100

# An attempt is stored as this failure before its handler starts, so that a crash counts as one.
DIED = "The processor died, or lost its connection to the table, during this attempt."


class BlockReason(StrEnum):
    RETRYING = "retrying"
    PARKED = "parked"
    CONFIRMING = "confirming"  # the object looks gone, and the feed may yet explain that
    NOT_LOADED = "not-loaded"
    # Only format 1 has these three. They are now the consumer's state, and such a lane is read as unblocked.
    BREAKER_OPEN = "resting"
    POSTPONED = "postponed"
    PAUSED = "paused"


class WorkKind(StrEnum):
    """What a lane waits for. The index lists each consumer's lanes by kind, then by due time."""

    COMMAND = "command"  # an operator's command or a tie correction, which a pause does not hold back
    LIVE = "live"  # a first attempt
    RETRY = "retry"
    BULK = "bulk"  # a job's work, which gives way to the others
    PARKED = "parked"  # a person


UNTRIED = (WorkKind.LIVE, WorkKind.BULK)  # these wait for a batch to fill. A retry has waited already.


@dataclass(frozen=True)
class Block:
    """Why the lane does not move, at which event, and until when (None: until someone acts)."""

    reason: BlockReason
    event: str
    until: datetime | None = None


@dataclass(frozen=True)
class Absence:
    """The first of the reads in a row that have not found the object in scope."""

    since: datetime
    found_in: Location | None = None  # outside the scope. None after a 404.


@dataclass(frozen=True)
class Attempts:
    """The attempts at an event that has not succeeded yet. Without a retry time, it is parked."""

    total: int = 0
    used: int = 0  # the attempts that count towards parking
    retry_at: datetime | None = None
    failures: tuple[Failure, ...] = ()
    absence_doubted: bool = False  # parked because the object looks gone, and nothing explains that
    absence: Absence | None = None  # while nothing explains it
    absence_accepted: bool = False  # by an operator
    put_off_at: datetime | None = None  # when the handler first asked for a wait

    def failed(self, failure: Failure, retry_at: datetime | None) -> "Attempts":
        failures = (*self.failures, failure)[-REMEMBERED_FAILURES:]
        return Attempts(
            self.total + 1, self.used + 1, retry_at, failures, absence_accepted=self.absence_accepted
        )

    def block(self, event: str) -> Block:
        if self.retry_at is None:
            return Block(BlockReason.PARKED, event)
        return Block(BlockReason.CONFIRMING if self.absence else BlockReason.RETRYING, event, self.retry_at)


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
class Lane(Leasable):
    partition: str
    consumer: str
    late: Late | None = None
    position: Position | None = None
    finished: tuple[Finished, ...] = ()
    attempts: dict[str, Attempts] = field(default_factory=dict)
    backlog: Backlog | None = None
    generation: int = 0  # counts the changes to the backlog other than a newer event at its end
    block: Block | None = None
    catalog: str | None = None  # if a module was not imported: the deployment that its backlog was offered to
    commands: tuple[Command, ...] = ()
    applied: tuple[str, ...] = ()  # the ids of the last commands, so that one sent twice is carried out once
    skipped: tuple[str, ...] = ()  # the events that an operator has skipped, which may outlive their rows
    copy: Copy = field(default_factory=Copy)
    version: str = field(default="", compare=False)

    @property
    def is_parked(self) -> bool:
        return self.block is not None and self.block.until is None

    @property
    def is_bulk(self) -> bool:
        return self.backlog is not None and self.backlog.bulk

    @property
    def queued(self) -> int:
        return self.backlog.events if self.backlog else 0

    @property
    def stuck_since(self) -> datetime | None:
        return self.backlog.since if self.backlog else None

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

    def is_idle(self, now: datetime) -> bool:
        return self.backlog is None and not self.commands and not self.is_leased(now)

    def can_drain(self, now: datetime) -> bool:
        if self.backlog is None or self.is_leased(now):
            return False
        return self.block is None or (self.block.until is not None and self.block.until <= now)

    def has_only_grown_since(self, read: Self) -> bool:
        """Whether a decision made on `read` still holds: at most, newer events have joined the backlog."""
        return self.with_growth_of(read) == read

    def with_growth_of(self, other: Self) -> Self:
        grown = other.backlog
        if grown is None or grown is self.backlog:
            return self
        return self.amended(end=grown.end, bulk=grown.bulk, events=grown.events)

    def correction(self) -> str | None:
        """The event to run again, if a tie ended on the wrong one and nothing newer is on its way."""
        if self.late != "skip" or self.position is None or self.backlog is not None:
            return None
        return self.position.true_newest()

    def work(self, now: datetime) -> tuple[WorkKind, datetime] | None:
        """What the lane waits for, and when that is due. For a parked lane, since when it has waited."""
        if self.commands or self.correction():
            kind, due = WorkKind.COMMAND, now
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
            kind = WorkKind.RETRY if self.batch_limit else untried
            due = self.backlog.ready_at or self.backlog.since or now
        return kind, max(due, self.lease_ends or due)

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
        """The event joins the backlog. This always changes the lane, so that whoever has it open learns of it."""
        key, backlog, is_sync = event.order_key, self.backlog, event.source is Source.SYNC
        if backlog is None:
            return replace(self, backlog=Backlog(event.created_at, key, now, event.received_at, 1, is_sync))
        lane = self.amended(bulk=backlog.bulk and is_sync)
        if backlog.end and sort_key(key, 0)[:-1] > sort_key(backlog.end, 0)[:-1]:
            return lane.amended(end=key, events=backlog.events + 1)
        goes_first = event.created_at <= backlog.start and self.block and self.block.event != event.id
        return replace(lane.with_backlog(event.created_at, now), block=None if goes_first else self.block)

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
        )
        return replace(self, backlog=backlog, generation=self.generation + 1)

    def amended(self, **changes: Any) -> Self:
        """With these changes to its backlog, if it has one."""
        return replace(self, backlog=replace(self.backlog, **changes)) if self.backlog else self

    def drained_to(self, start: datetime, now: datetime) -> Self:
        """No event older than `start` waits any longer. The lane goes to the back of its consumer's queue."""
        if (backlog := self.backlog) is None:
            return self
        return replace(
            self, backlog=replace(backlog, start=max(start, backlog.start), ready_at=now), block=None
        )

    def blocked(self, event: StoredEvent, block: Block, now: datetime) -> Self:
        return replace(self if self.backlog else self.with_waiting(event, now), block=block)

    def cleared(self) -> Self:
        finished = self.finished[-REMEMBERED_RESULTS:]
        return replace(
            self.released(), backlog=None, block=None, attempts={}, catalog=None, finished=finished
        )

    def with_attempts(self, event: str, attempts: Attempts | None) -> Self:
        others = [pair for pair in self.attempts.items() if pair[0] != event][1 - REMEMBERED_ATTEMPTS :]
        return replace(self, attempts=dict(others) | ({event: attempts} if attempts else {}))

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

    def must_record(self, event: StoredEvent) -> bool:
        """Whether the event's result changes the lane even without a call."""
        return event.id in self.attempts or self.consumer in event.reruns

    def finish(self, event: StoredEvent, result: Result) -> Self:
        return self.finish_all([(event, result)])

    def finish_all(self, results: Sequence[tuple[StoredEvent, Result]]) -> Self:
        # Events go oldest first, so the result of an older one is on its row. A newer one's may not be.
        oldest = min(event.created_at for event, _ in results)
        unsettled = [each for each in self.finished if each.created_at >= oldest]
        # The messages go to the event's row alone, so that they expire with it.
        added = [
            Finished(event.dispatch_id(self.consumer), event.created_at, replace(result, failures=()))
            for event, result in results
        ]
        # A backlog may hold a batch whose results are on no event yet.
        most = 2 * MOST_IN_A_BATCH if self.backlog else REMEMBERED_RESULTS
        ids = {event.id for event, _ in results}
        attempts = {name: each for name, each in self.attempts.items() if name not in ids}
        return replace(self, attempts=attempts, finished=(*unsettled, *added)[-most:])

    def result_of(self, event: StoredEvent) -> Result | None:
        return next(
            (each.result for each in self.finished if each.dispatch_id == event.dispatch_id(self.consumer)),
            None,
        )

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
        """The events whose error messages may be here, or that block the lane."""
        finished = (each.event for each in self.finished if each.result.failures)
        return {*self.attempts, *finished, *([self.block.event] if self.block else [])}

    def without_messages(self, *events: str) -> Self:
        attempts = {
            name: replace(each, failures=()) if name in events else each
            for name, each in self.attempts.items()
        }
        return replace(self, attempts=attempts).without_finished_messages()
