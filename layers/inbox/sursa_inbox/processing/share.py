"""One lane's share of a call: the claim on the lane, and the record of what came of the call."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from random import random
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import BatchItem, Failed, GaveUp, Later, ReadRequest, ReadResult
from sursa_inbox.consumers.context import Context
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import Order
from sursa_inbox.model.events.stored_event import Failure, Outcome, Result, StoredEvent, envelope_body
from sursa_inbox.model.keys import object_of
from sursa_inbox.model.lanes import retry
from sursa_inbox.model.lanes.decision import idempotency_key, replay_id, result_for
from sursa_inbox.model.lanes.lane import DIED, Attempts, Lane
from sursa_inbox.model.mirrors.absence import Belief
from sursa_inbox.model.mirrors.sync_request import request_of
from sursa_inbox.processing import outcomes
from sursa_inbox.processing.current import ObjectReader
from sursa_inbox.storage.flags import ConsumerFlags

LEASE = timedelta(seconds=60)
LONGEST_MESSAGE = 1000
UNCHANGED = "the mirror has the object as it is"

Setback = Failed | Later | GaveUp


@dataclass
class Turn:
    """An event that is to be handed over."""

    event: StoredEvent
    order: Order
    reader: ObjectReader
    current: ReadResult = field(default=None, repr=False)  # for a mirror, which is read before its call

    def answer(self, request: ReadRequest) -> ReadResult:
        return self.current if self.reader.spec.mirrors else self.reader.answer(request)


@dataclass
class Share:
    inbox: Inbox
    spec: Spec
    read: Lane  # as it was when its events were chosen
    flags: ConsumerFlags
    read_at: datetime  # of the events and the flags
    oldest_waiting: datetime  # of its events and those behind them
    turns: list[Turn] = field(default_factory=list)
    next_received_at: datetime | None = None  # of the event behind its last
    results: list[Result] = field(default_factory=list)  # for the first turns, once they are on the lane
    called: bool = False
    withdrawn: bool = False
    failed: bool = False  # an error has left the lane in an unknown state

    def __post_init__(self) -> None:
        self.lane = self.read
        self._owner = uuid4().hex[:12]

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

    # The lease, which keeps any other processor from starting a call on the lane

    @property
    def is_claimed(self) -> bool:
        return self.lane.lease_owner == self._owner and not self.failed

    @property
    def time_left(self) -> timedelta:
        ends = self.lane.lease_ends
        return ends - clock.now() if self.is_claimed and ends else timedelta(0)

    def claim(self, call_size: int) -> None:
        """Unless the lane has changed since it was read: then the decision is out of date.

        The claim presumes that the call fails, so that a crash counts. An event that is alone in its call loses
        an attempt, and a larger batch is split.
        """
        first = self.turns[0]
        copy = self.read.copy
        copy = copy.before_call(first.reader.reading) if self.spec.mirrors else copy.of_a_consumer()
        claimed = replace(self.read.drained_to(self.oldest_waiting, clock.now()), copy=copy)
        if self.spec.batch_size:
            claimed = replace(claimed, batch_limit=max(call_size // 2, 1), ready_at=self.read.ready_at)
        if call_size == 1:
            claimed = claimed.with_attempts(first.event.id, self._failed(first, DIED))

        def step(found: Lane) -> Lane:
            if not found.has_only_grown_since(self.read):
                return found
            return claimed.with_growth_of(found).leased(self._owner, clock.now() + LEASE)

        self.lane = self.inbox.lanes.change(self.lane, step)

    def renew(self) -> None:
        with suppress(*AWS_ERRORS):  # the caller tries again while there is time
            self._change(lambda found: found.leased(self._owner, clock.now() + LEASE))

    def withdraw(self, *, split: bool = False) -> None:
        """Undo the claim. With `split`, the lane's next batch is half as large."""
        first = self.turns[0].event.id

        def step(found: Lane) -> Lane:
            lane = found.released().with_attempts(first, self.read.attempts.get(first))
            if not self.called:
                lane = replace(lane, copy=replace(self.read.copy, asked_for=found.copy.asked_for))
            return lane if split else replace(lane, batch_limit=self.read.batch_limit)

        self._change(step)
        self.withdrawn = True

    def _change(self, step: Callable[[Lane], Lane]) -> None:
        self.lane = self.inbox.lanes.change(
            self.lane, lambda found: step(found) if found.lease_owner == self._owner else found
        )

    # What came of the call

    def record(self, done: int, setback: Setback | None, ended: datetime, batch_limit: int | None) -> None:
        """The first `done` turns succeeded. The next had the setback, and those after it do not count."""
        results = [(turn.event, self._result(turn, ended)) for turn in self.turns[:done]]
        attempts = self._after(self.turns[done], setback, ended) if setback else None

        def step(found: Lane) -> Lane:
            lane = replace(found.released(), batch_limit=batch_limit)
            if results:
                lane = self._succeeded(lane, done).finish_all(results)
            if attempts is None:
                return lane
            event = self.turns[done].event
            # With a limit, even a job's lane counts as a retry, and so does not wait for a batch to fill.
            lane = replace(
                lane.with_attempts(event.id, attempts), batch_limit=batch_limit or self.spec.batch_size
            )
            # A blocked lane is not listed, so results that are not on their events yet would stay here.
            if results or self._is_overtaken(found):
                return lane
            return lane.blocked(event, attempts.block(event.id), clock.now())

        self._change(step)
        self.results = [result for event, result in results if self.lane.result_of(event)]
        for event, result in results:
            outcomes.log_result(event, self.spec.label, result)
        if self.results:
            self._note_correction()
        if setback and attempts:
            outcomes.log_wait(self.inbox.measure, self.turns[done].event, self.spec.label, attempts, setback)

    def record_unchanged(self) -> None:
        """The mirror has the object as it was just read, so there is no call. One write does, without a claim."""
        turn, now = self.turns[0], clock.now()
        assert turn.reader.reading is not None
        result = result_for(
            turn.event, self.spec.name, Outcome.DONE, turn.reader.attempts, now, note=UNCHANGED
        )
        copy = replace(self.read.copy, is_mirror=True).given(turn.reader.reading, self.read.copy)
        lane = replace(self.read.drained_to(self.oldest_waiting, now), copy=copy).finish(turn.event, result)
        self.lane = self.inbox.lanes.change(
            self.lane,
            lambda found: lane.with_growth_of(found) if found.has_only_grown_since(self.read) else found,
        )
        if self.lane.result_of(turn.event):
            self.results = [result]
            outcomes.log_result(turn.event, self.spec.label, result)
            self._note_correction()

    def _note_correction(self) -> None:
        request, reading = request_of(self.turns[0].event), self.turns[0].reader.reading
        if request and request.comparison and reading:
            for correction in request.corrections(self.read.copy, reading):
                with suppress(*AWS_ERRORS):  # it is only a count
                    self.inbox.mirrors.comparisons.note_correction(request.comparison, correction)

    def _succeeded(self, lane: Lane, done: int) -> Lane:
        for turn in self.turns[:done]:
            if reading := turn.reader.reading:
                copy = lane.copy.given(reading, self.read.copy)
                lane = replace(lane, copy=replace(copy, synced_at=reading.at) if self.spec.mirrors else copy)
            lane = lane.ran(turn.event, turn.order, self.spec.late)
        if self.spec.batch_size and done == len(self.turns):
            lane = replace(lane, ready_at=self.next_received_at or self.read_at)
        return replace(lane, queued=max(lane.queued - done, 0))

    def _is_overtaken(self, found: Lane) -> bool:
        """An older event may have come during the call, and must not wait for this one's retry."""
        if found.backlog_from is None:
            return False
        return found.generation != self.read.generation or found.backlog_from < self.oldest_waiting

    def _result(self, turn: Turn, now: datetime) -> Result:
        attempts = replace(turn.reader.attempts, total=turn.reader.attempts.total + 1)
        return result_for(turn.event, self.spec.name, Outcome.DONE, attempts, now, order=turn.order)

    def _after(self, turn: Turn, setback: Setback, now: datetime) -> Attempts:
        reader = turn.reader
        absence = None if reader.belief is Belief.GONE else reader.absence
        match setback:
            case Later(seconds):
                retry_at, put_off_at = now + timedelta(seconds=seconds), reader.attempts.put_off_at or now
                return replace(reader.attempts, retry_at=retry_at, absence=absence, put_off_at=put_off_at)
            case GaveUp(reason):
                failed = self._failed(turn, f"GiveUp: {reason}")
                return replace(
                    failed, retry_at=None, absence=absence, absence_doubted=reader.belief is Belief.DOUBT
                )
        return self._failed(turn, setback.message)

    def _failed(self, turn: Turn, message: str) -> Attempts:
        attempts = turn.reader.attempts
        text = message.encode(errors="backslashreplace").decode()[:LONGEST_MESSAGE]
        retry_at = retry.after_failure(attempts.used + 1, self.spec.retry_for, clock.now(), random())
        return attempts.failed(Failure(clock.now(), text), retry_at)
