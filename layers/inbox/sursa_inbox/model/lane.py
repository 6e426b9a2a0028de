"""A lane: one consumer's progress on one object. Each method returns the lane after a step."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Self

from sursa_inbox.errors import Busy
from sursa_inbox.model.absence import Sighting
from sursa_inbox.model.command import Action, Command
from sursa_inbox.model.order import Order, Position, advance, compare
from sursa_inbox.model.spec import Late
from sursa_inbox.model.stored_event import CORRECTION, Failure, Outcome, Result, StoredEvent

# These keep a lane within DynamoDB's item size.
REMEMBERED_ATTEMPTS = 8
REMEMBERED_FAILURES = 3
REMEMBERED_RESULTS = 8
REMEMBERED_COMMANDS = 16
REMEMBERED_SKIPS = 100

IMPORT_RETRY = timedelta(minutes=5)  # while a module does not import


class BlockReason(StrEnum):
    RETRYING = "retrying"
    PARKED = "parked"
    BREAKER_OPEN = "resting"
    POSTPONED = "postponed"  # the processor had no time left
    PAUSED = "paused"
    NOT_LOADED = "not-loaded"
    CONFIRMING = "confirming"  # the object looks gone, and the feed may yet explain that


@dataclass(frozen=True)
class Block:
    """Why the lane does not move, at which event, and until when (None: until someone acts)."""

    reason: BlockReason
    event: str
    until: datetime | None = None


@dataclass(frozen=True)
class Attempts:
    """The attempts at an event that has not succeeded yet. Without a retry time, it is parked."""

    total: int = 0
    used: int = 0  # the attempts that count towards parking
    retry_at: datetime | None = None
    failures: tuple[Failure, ...] = ()
    absence_doubted: bool = False  # parked because the object looks gone, and nothing explains that
    absent_since: datetime | None = None  # while it waits for an explanation
    absence_accepted: bool = False  # by an operator

    def failed(self, failure: Failure, retry_at: datetime | None) -> "Attempts":
        failures = (*self.failures, failure)[-REMEMBERED_FAILURES:]
        return Attempts(
            self.total + 1, self.used + 1, retry_at, failures, absence_accepted=self.absence_accepted
        )

    def block(self, event: str) -> Block:
        if self.retry_at is None:
            return Block(BlockReason.PARKED, event)
        return Block(
            BlockReason.CONFIRMING if self.absent_since else BlockReason.RETRYING, event, self.retry_at
        )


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
class Lane:
    partition: str
    consumer: str
    late: Late | None = None
    position: Position | None = None
    finished: tuple[Finished, ...] = ()
    attempts: dict[str, Attempts] = field(default_factory=dict)
    backlog_from: datetime | None = None  # no event older than this waits for the lane; None: none waits
    stuck_since: datetime | None = None
    block: Block | None = None
    catalog: str | None = None  # on the lane of unloaded modules: the consumers that have seen its backlog
    commands: tuple[Command, ...] = ()
    applied: tuple[str, ...] = ()  # the ids of the last commands, so that one sent twice is carried out once
    skipped: tuple[str, ...] = ()  # the events that an operator has skipped, which may outlive their rows
    mirror: bool = False
    gone: bool = False  # the consumer was last told that the object is gone
    sighting: Sighting | None = None
    version: str = field(default="", compare=False)
    due_at: datetime | None = field(default=None, compare=False)  # as stored, where the sweeper moves it

    def can_drain(self, now: datetime) -> bool:
        if self.backlog_from is None:
            return False
        return self.block is None or (self.block.until is not None and self.block.until <= now)

    def holds_back(self, event: StoredEvent) -> bool:
        return self.backlog_from is not None and self.backlog_from <= event.created_at

    def correction(self) -> str | None:
        """The event to run again, if a tie ended on the wrong one and nothing newer is on its way."""
        if self.late != "skip" or self.position is None or self.backlog_from is not None:
            return None
        return self.position.true_newest()

    def due(self, now: datetime) -> datetime | None:
        """When the processor should next look at this lane."""
        if self.commands or self.correction():
            return now
        if self.backlog_from is None:
            return None
        if self.block is None:
            return now
        return now + IMPORT_RETRY if self.block.reason is BlockReason.NOT_LOADED else self.block.until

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

    def with_backlog(self, start: datetime, now: datetime) -> Self:
        oldest = min(start, self.backlog_from or start)
        return replace(self, backlog_from=oldest, stuck_since=self.stuck_since or now)

    def drained_to(self, event: StoredEvent) -> Self:
        """Every older event of the backlog has its outcome."""
        newest = max(event.created_at, self.backlog_from or event.created_at)
        return replace(self, backlog_from=newest, block=None)

    def blocked(self, event: StoredEvent, block: Block, now: datetime) -> Self:
        return replace(self.with_backlog(event.created_at, now), block=block)

    def cleared(self) -> Self:
        return replace(self, backlog_from=None, stuck_since=None, block=None, attempts={}, catalog=None)

    def with_attempts(self, event: str, attempts: Attempts | None) -> Self:
        others = [pair for pair in self.attempts.items() if pair[0] != event][1 - REMEMBERED_ATTEMPTS :]
        return replace(self, attempts=dict(others) | ({event: attempts} if attempts else {}))

    def with_sequence(self, event: StoredEvent) -> Self:
        return replace(self, position=self.position.with_sequence(event.order_key)) if self.position else self

    def ran(self, event: StoredEvent, order: Order, late: Late) -> Self:
        older = self.position and event.created_at < self.position.at and self.consumer in event.reruns
        return replace(
            self, late=late, position=advance(self.position, event.order_key, Order.LATE if older else order)
        )

    def passed(self, event: str) -> Self:
        """`event` will not run. If a tie was to end on it, the tie stays as it is."""
        if self.position and self.position.true_newest() == event:
            return replace(self, position=replace(self.position, last=event))
        return self

    def finish(self, event: StoredEvent, result: Result) -> Self:
        # Events go oldest first, so the result of an older one is on its row. A newer one's may not be.
        unsettled = [each for each in self.finished if each.created_at >= event.created_at]
        # The messages go to the event's row alone, so that they expire with it.
        result = replace(result, failures=())
        finished = (*unsettled, Finished(event.dispatch_id(self.consumer), event.created_at, result))
        return replace(self.with_attempts(event.id, None), finished=finished[-REMEMBERED_RESULTS:])

    def result_of(self, event: StoredEvent) -> Result | None:
        return next(
            (each.result for each in self.finished if each.dispatch_id == event.dispatch_id(self.consumer)),
            None,
        )

    def would_stay_behind_without(self, event: StoredEvent) -> bool:
        """A replay has taken a copy of state back in time, and this is the event that brings it up to date."""
        newest = self.position is not None and self.position.at == event.created_at
        return self.late == "skip" and newest and self.consumer in event.reruns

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
        if not (self.block and attempts and (attempts.failures or attempts.absent_since)):
            return self
        again = replace(attempts, used=max(attempts.used - 1, 0), retry_at=now, absent_since=None)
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
