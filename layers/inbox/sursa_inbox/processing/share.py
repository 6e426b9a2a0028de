"""One lane's share of a call: the claim on the lane, and the record of what came of the call."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, repeat
from random import random
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import BatchItem, Failed, GaveUp, ReadResult
from sursa_inbox.consumers.context import Context
from sursa_inbox.consumers.verdicts import Setback, Verdict, attempts_after
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import Order
from sursa_inbox.model.events.stored_event import (
    CallTime,
    Outcome,
    Result,
    StoredEvent,
    envelope_body,
)
from sursa_inbox.model.keys import object_of
from sursa_inbox.model.lanes.attempts import DIED, Attempts
from sursa_inbox.model.lanes.claim import Claim, Success
from sursa_inbox.model.lanes.decision import idempotency_key, replay_id, result_for
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors.absence import Belief
from sursa_inbox.model.mirrors.sync_request import request_of
from sursa_inbox.processing import outcomes
from sursa_inbox.processing.cancellers import StoredCancellers
from sursa_inbox.processing.current import ObjectReader
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.step_log import StepLog
from sursa_inbox.processing.stopwatch import Stopwatch
from sursa_inbox.processing.timers import store_timer_result
from sursa_inbox.storage.flags import ConsumerFlags

RECORD_AGAIN_AFTER = (0.1, 0.5, 1, 2, 4)  # seconds between tries of a write. The last repeats.
UNCHANGED = "the mirror has the object as it is"


@dataclass
class Turn:
    """An event that is to be handed over."""

    event: StoredEvent
    order: Order
    reader: ObjectReader
    steps: StepLog
    current: ReadResult = field(default=None, repr=False)  # for a mirror, which is read before its call


@dataclass
class Share:
    invocation: Invocation
    spec: Spec
    read: Lane  # as it was when its events were chosen
    flags: ConsumerFlags
    read_at: datetime  # of the events and the flags
    oldest_waiting: datetime  # of its events and those behind them
    cancellers: StoredCancellers | None = None
    turns: list[Turn] = field(default_factory=list)
    next_received_at: datetime | None = None  # of the event behind its last
    results: list[Result] = field(default_factory=list)  # for the first turns, once they are on the lane
    stopwatch: Stopwatch | None = None
    called: bool = False
    withdrawn: bool = False
    failed: bool = False  # an error has left the lane in an unknown state

    def __post_init__(self) -> None:
        self.lane = self.read
        self.inbox = self.invocation.inbox
        self._claim = Claim(self.spec, self.read, uuid4().hex[:12], self.oldest_waiting)

    def add(self, event: StoredEvent, order: Order) -> None:
        """The event has its body, unless it was erased."""
        body = event.body
        if event.erased and (subject := object_of(event.partition)):
            body = envelope_body(event.id, event.type, event.created_at, subject)
        assert body is not None
        attempts = self.read.attempts.get(event.id) or Attempts()
        self.turns.append(
            Turn(
                event,
                order,
                ObjectReader(self.inbox, self.spec, self.flags, self.read, attempts, event, body),
                StepLog(self.inbox, self.flags, self.read, event),
            )
        )

    def items(self) -> list[BatchItem]:
        return [
            BatchItem(
                turn.reader.body,
                turn.event.sequence,
                self._context(turn),
                turn.current if isinstance(turn.current, dict) else None,
            )
            for turn in self.turns
        ]

    def _context(self, turn: Turn) -> Context:
        return Context(
            order=turn.order,
            source=turn.event.source,
            attempt=turn.reader.attempts.total + 1,
            replay=replay_id(turn.event, self.spec.name),
            idempotency_key=idempotency_key(turn.event, self.spec),
        )

    @property
    def is_claimed(self) -> bool:
        return self._claim.holds(self.lane) and not self.failed

    def is_cancelled(self) -> bool:
        found = self.cancellers
        return bool(found and any(found.ending_of(turn.event, self.lane, reread=True) for turn in self.turns))

    def claim(self, call_size: int) -> None:
        first = self.turns[0]
        presumed = attempts_after(first.reader.attempts, Failed("", DIED), self.spec, clock.now(), random())
        reading, last = first.reader.reading, self.turns[-1].event.order_key if self.turns[1:] else None
        self._change(
            lambda found: self._claim.taken(
                found, first.event.id, presumed, reading, call_size, clock.now(), last
            )
        )

    def renew(self) -> bool:
        with suppress(*AWS_ERRORS):  # the scheduler tries again while there is time
            self._change(lambda found: self._claim.renewed(found, clock.now()))
            return self.is_claimed
        return False

    def withdraw(self, *, split: bool = False) -> None:
        first = self.turns[0].event.id
        self._change_while_leased(
            lambda found: self._claim.withdrawn(found, first, called=self.called, split=split)
        )
        self.withdrawn = True

    def record(self, verdict: Verdict, ended: datetime, batch_limit: int | None) -> None:
        done, setback = verdict
        self.turns[0].steps.close()
        successes = [
            Success(turn.event, turn.order, self._result(turn, ended), turn.reader.reading)
            for turn in self.turns[:done]
        ]
        failure = (self.turns[done].event, self._after(self.turns[done], setback, ended)) if setback else None
        ready_at = self.next_received_at or self.read_at
        fired = [each for each in successes if each.event.origin]
        for timer in fired:
            self._while_leased(partial(self._record_timer, timer))
        self._change_while_leased(
            lambda found: self._claim.recorded(
                found, successes, failure, clock.now(), batch_limit=batch_limit, next_ready_at=ready_at
            )
        )
        self.results = [each.result for each in successes if each in fired or self.lane.result_of(each.event)]
        for each in successes:
            outcomes.log_result(each.event, self.spec.label, each.result)
        if self.results and not fired:
            for turn in self.turns[: len(self.results)]:  # it may have had steps before it was batched
                turn.steps.remove()
            self._note_correction()
        if setback and failure:
            outcomes.log_wait(self.inbox.measure, failure[0], self.spec.label, failure[1], setback)

    def record_unchanged(self) -> None:
        turn, now = self.turns[0], clock.now()
        reading = turn.reader.reading
        assert reading is not None
        result = result_for(
            turn.event, self.spec.name, Outcome.DONE, turn.reader.attempts, now, note=UNCHANGED
        )
        self._change(lambda found: self._claim.unchanged(found, turn.event, result, reading, now))
        if self.lane.result_of(turn.event):
            self.results = [result]
            outcomes.log_result(turn.event, self.spec.label, result)
            self._note_correction()

    def _change(self, step: Callable[[Lane], Lane]) -> None:
        self.lane = self.inbox.lanes.change(self.lane, step)

    def _record_timer(self, timer: Success) -> None:
        """It moves no position, so its result can go straight to the event, which saves a write of the lane."""
        self.lane = store_timer_result(self.inbox, self.lane, timer.event, timer.result)
        self.turns[0].steps.remove()

    def _change_while_leased(self, step: Callable[[Lane], Lane]) -> None:
        self._while_leased(partial(self._change, step))

    def _while_leased(self, write: Callable[[], None]) -> None:
        """If this write is given up, the call counts as a crash and is made again."""
        last_try = min(self.lane.lease_ends or self.invocation.deadline, self.invocation.deadline)
        for seconds in chain(RECORD_AGAIN_AFTER, repeat(RECORD_AGAIN_AFTER[-1])):
            try:
                return write()
            except AWS_ERRORS:
                if clock.now() + timedelta(seconds=seconds + 1) >= last_try:
                    raise
            clock.sleep(seconds)
        return None

    def _note_correction(self) -> None:
        request, reading = request_of(self.turns[0].event), self.turns[0].reader.reading
        if request and request.comparison and reading:
            for correction in request.corrections(self.read.copy, reading):
                with suppress(*AWS_ERRORS):  # it is only a count
                    self.inbox.mirrors.comparisons.note_correction(request.comparison, correction)

    def _result(self, turn: Turn, now: datetime) -> Result:
        attempts = replace(turn.reader.attempts, total=turn.reader.attempts.total + 1)
        result = result_for(turn.event, self.spec.name, Outcome.DONE, attempts, now, order=turn.order)
        return replace(result, steps=tuple(turn.steps.names), time=self._time(turn))

    def _time(self, turn: Turn) -> CallTime | None:
        return self.stopwatch.of(turn.event, self.read, self.spec) if self.stopwatch else None

    def _after(self, turn: Turn, setback: Setback, now: datetime) -> Attempts:
        reader = turn.reader
        attempts = attempts_after(reader.attempts, setback, self.spec, now, random(), self._time(turn))
        if isinstance(setback, Failed):
            return attempts
        doubted = reader.belief is Belief.DOUBT if isinstance(setback, GaveUp) else attempts.absence_doubted
        absence = None if reader.belief is Belief.GONE else reader.absence
        return replace(attempts, absence=absence, absence_doubted=doubted)
