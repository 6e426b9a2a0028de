"""The dispatch of one event to one consumer."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from random import random

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Call, Done, Failed, GaveUp, Handlers, Later
from sursa_inbox.consumers.context import Context
from sursa_inbox.inbox import Inbox
from sursa_inbox.model import retry
from sursa_inbox.model.absence import Belief
from sursa_inbox.model.keys import object_name, object_of
from sursa_inbox.model.lane import Attempts, Block, BlockReason, Lane
from sursa_inbox.model.order import Order
from sursa_inbox.model.spec import Spec
from sursa_inbox.model.stored_event import (
    CORRECTION,
    Failure,
    Outcome,
    Result,
    State,
    StoredEvent,
    envelope_body,
)
from sursa_inbox.processing.budget import Budget
from sursa_inbox.processing.current import Lookup
from sursa_inbox.processing.object_lanes import ObjectLanes
from sursa_inbox.storage.breakers import Breaker, breaker_in
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.pauses import paused_in
from sursa_inbox.telemetry import logger

LONGEST_MESSAGE = 1000
DIED = "The processor died, or lost its connection to the table, during this attempt."


@dataclass
class Dispatch:
    inbox: Inbox
    handlers: Handlers
    budget: Budget
    lanes: ObjectLanes
    flags: ConsumerFlags
    event: StoredEvent
    spec: Spec

    def take(self, before_running: Callable[[], StoredEvent]) -> Result | None:
        """The consumer's result for the event, or None if the event has to wait."""
        name, lane = self.spec.name, self.lanes[self.spec.name]
        if result := lane.result_of(self.event):
            return result
        if self.lanes.holds_back(self.event, name):
            if self.spec.mirrors and self.event.state is State.NEW:
                self.lanes.change(name, lambda lane: lane.with_object_changed(clock.now()))
            return None
        if self.event.id in lane.skipped:
            return self._pass(Outcome.SKIPPED, "an operator skipped it")
        if self.event.erased and not self._mirrored_object:
            return self._pass(Outcome.SKIPPED, "the event was erased")
        if not self.spec.takes(self.event.type, self.event.partition):
            return self._pass(Outcome.SKIPPED, "the consumer no longer takes this type")
        if self.lanes.already_synced(self.event, name):
            return self._pass(Outcome.DONE, "merged into one call with an earlier event")
        verdict = (
            Order.NEXT if self.spec.mirrors else lane.judge(self.event, self.spec.late, self.inbox.retention)
        )
        if isinstance(verdict, Outcome):
            return self._pass(verdict)
        if block := self._obstacle():
            self.lanes.block(self.event, name, block)
            return None
        if before_running().erased:
            self.event = replace(self.event, erased=True)
            if not self._mirrored_object:
                return self._pass(Outcome.SKIPPED, "the event was erased")
        return self._attempt(verdict)

    @property
    def _mirrored_object(self) -> tuple[str, str] | None:
        """A mirror reads its object even for an erased event, which may have been its removal."""
        return object_of(self.event.partition) if self.spec.mirrors else None

    @property
    def _attempts(self) -> Attempts | None:
        return self.lanes[self.spec.name].attempts.get(self.event.id)

    def _obstacle(self) -> Block | None:
        now, attempts = clock.now(), self._attempts
        if attempts and (attempts.retry_at is None or attempts.retry_at > now):
            return attempts.block(self.event.id)
        if self.spec.name in paused_in(self.flags):
            return Block(BlockReason.PAUSED, self.event.id)
        if (
            breaker_open_until := breaker_in(self.flags, self.spec.name).open_until
        ) and breaker_open_until > now:
            waited = now - (self.lanes[self.spec.name].stuck_since or now)
            return Block(
                BlockReason.BREAKER_OPEN,
                self.event.id,
                retry.after_breaker(breaker_open_until, waited, random()),
            )
        if self.budget.allows(self.spec):
            self.handlers.catalog()  # after a timeout the consumers are imported again, which takes time too
        return None if self.budget.allows(self.spec) else Block(BlockReason.POSTPONED, self.event.id, now)

    def _attempt(self, order: Order) -> Result | None:
        event, name = self.event, self.spec.name
        body = self.inbox.events.body(event)
        if event.erased and (subject := self._mirrored_object):
            body = envelope_body(event.id, event.type, event.created_at, subject)
        assert body is not None
        before = self._attempts or Attempts()
        # Recorded as a failure first, so that a crash counts as one.
        presumed = self._failed(before, DIED)
        self.lanes.change_at(
            event,
            name,
            lambda lane: replace(lane, mirror=bool(self.spec.mirrors)).with_attempts(event.id, presumed),
        )
        rerun = event.reruns.get(name)
        context = Context(
            order=order,
            source=event.source,
            attempt=presumed.total,
            replay=rerun if rerun and not rerun.startswith(CORRECTION) else None,
            idempotency_key=f"{name}:{event.id}",
        )
        started = clock.now()
        lookup = Lookup(self.inbox, self.flags, self.lanes[name], before, event, body)
        match self.handlers.call(Call(name, body, event.sequence, context, self.spec.timeout), lookup.answer):
            case Done():
                if self.spec.mirrors:
                    self.lanes.note_sync(name, started)
                return self._succeed(order, replace(before, total=presumed.total), lookup)
            case Later(seconds):
                absent_since = lookup.absent_since if lookup.belief is Belief.WAIT else None
                retry_at = clock.now() + timedelta(seconds=seconds)
                self._wait(replace(before, retry_at=retry_at, absent_since=absent_since), "handler_waits")
            case GaveUp(reason):
                failed = self._failed(before, f"GiveUp: {reason}")
                self._wait(
                    replace(failed, retry_at=None, absence_doubted=lookup.belief is Belief.DOUBT),
                    cause="GiveUp",
                )
            case Failed(cause, message, timed_out):
                self.budget.timeouts[name] += timed_out
                self._wait(self._failed(before, message), cause=cause)
                self._count_failure(timed_out)
        return None

    def _succeed(self, order: Order, attempts: Attempts, lookup: Lookup) -> Result:
        event, name = self.event, self.spec.name
        result = replace(self._result(Outcome.DONE, attempts), order=order)

        def step(lane: Lane) -> Lane:
            lane = lookup.noted_on(lane)
            return lane.ran(event, order, self.spec.late).finish(event, result)

        self.lanes.change(name, step)
        self._log(result)
        if breaker_in(self.flags, name) != Breaker(0, None):
            self.inbox.breakers.close(name)
        return result

    def _pass(self, outcome: Outcome, note: str | None = None) -> Result:
        event, name = self.event, self.spec.name
        result = replace(self._result(outcome, self._attempts or Attempts()), note=note)
        if self._attempts or name in event.reruns:
            self.lanes.change_at(event, name, lambda lane: lane.passed(event.id).finish(event, result))
        self._log(result)
        return result

    def _wait(self, attempts: Attempts, line: str = "handler_failed", cause: str | None = None) -> None:
        event, block = self.event, attempts.block(self.event.id)
        self.lanes.block(event, self.spec.name, block, lambda lane: lane.with_attempts(event.id, attempts))
        log = logger.warning if cause else logger.info
        wait = block.until and round((block.until - clock.now()).total_seconds())
        log(
            line if block.until else "lane_parked",
            extra=self._about(),
            attempt=attempts.total,
            cause=cause,
            retry_in=wait,
        )
        if cause:
            self.inbox.measure(HandlerFailures=1)

    def _count_failure(self, timed_out: bool) -> None:
        name = self.spec.name
        breaker = self.inbox.breakers.note_failure(name, self.event.partition)
        still_hangs = timed_out and breaker.open_until is not None
        if still_hangs or breaker.failing_objects >= retry.BREAKER_THRESHOLD:
            self.inbox.breakers.open(name, clock.now() + retry.BREAKER_OPEN_FOR)
            logger.warning("consumer_rested", consumer=name, seconds=retry.BREAKER_OPEN_FOR.seconds)

    def _failed(self, attempts: Attempts, message: str) -> Attempts:
        text = message.encode(errors="backslashreplace").decode()[:LONGEST_MESSAGE]
        retry_at = retry.after_failure(attempts.used + 1, self.spec.retry_for, clock.now(), random())
        return attempts.failed(Failure(clock.now(), text), retry_at)

    def _result(self, outcome: Outcome, attempts: Attempts) -> Result:
        rerun = self.event.reruns.get(self.spec.name)
        failures = () if self.event.erased else attempts.failures
        return Result(outcome, clock.now(), attempts.total, rerun=rerun, failures=failures)

    def _log(self, result: Result) -> None:
        details = {"outcome": result.outcome, "order": result.order, "attempt": result.attempts or None}
        logger.info("event_handled", extra=self._about() | details, rerun=result.rerun, note=result.note)

    def _about(self) -> dict[str, object]:
        event = self.event
        subject = object_name(event.partition)
        return {"consumer": self.spec.name, "event_id": event.id, "type": event.type, "object": subject}
