"""One consumer's step at one event: decide, claim the lane, call the handler, record what came of it.

The lane must have been read before the event. The claim is conditional on the lane, so of two processors
that reach the same decision, one gives up.
"""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial
from random import random

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Call, Done, Failed, GaveUp, Later, Reply
from sursa_inbox.consumers.context import Context
from sursa_inbox.model import retry
from sursa_inbox.model.absence import Belief
from sursa_inbox.model.consumer_state import ConsumerState
from sursa_inbox.model.decision import (
    Circumstances,
    Finish,
    Run,
    Wait,
    decide,
    idempotency_key,
    replay_id,
    result_for,
)
from sursa_inbox.model.keys import object_of
from sursa_inbox.model.lane import DIED, Attempts, Block, Lane
from sursa_inbox.model.order import Order
from sursa_inbox.model.spec import Spec
from sursa_inbox.model.stored_event import Failure, Outcome, Result, StoredEvent, envelope_body
from sursa_inbox.processing import outcomes
from sursa_inbox.processing.call import Claim, Permit, Supervisor
from sursa_inbox.processing.current import Lookup
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.flags import ConsumerFlags

QUICK = timedelta(seconds=0.5)
FRESH_FOR = timedelta(seconds=1)  # no handler starts on an older reading of its event and of the pauses
LONGEST_MESSAGE = 1000


@dataclass(frozen=True)
class Stepped:
    lane: Lane
    result: Result | None = None  # None if the event still waits
    called: bool = False


@dataclass(frozen=True)
class Step:
    invocation: Invocation
    spec: Spec
    lane: Lane
    event: StoredEvent  # with its body
    flags: ConsumerFlags
    read_at: datetime  # of the event and the flags
    given: Circumstances
    oldest_waiting: datetime  # of this event and those behind it
    wait_for_process: timedelta
    quick: timedelta = QUICK
    probe: bool = False
    permit: Permit | None = None

    def take(self) -> Stepped:
        match decide(self.event, self.lane, self.spec, self.given):
            case Run(order):
                return self._run(order)
            case Finish(result, on_lane):
                return Stepped(self.lane, result) if on_lane else self._finish(result)
            case Wait(None):
                return Stepped(self.lane)
            case Wait(Block() as block):
                return Stepped(
                    self._change_as_decided(self._at_event.blocked(self.event, block, clock.now()))
                )
        raise AssertionError

    @property
    def _at_event(self) -> Lane:
        return self.lane.drained_to(self.oldest_waiting, clock.now())

    @property
    def _state(self) -> ConsumerState:
        return state_in(self.flags, self.spec.name)

    def _change_as_decided(self, changed: Lane) -> Lane:
        return self.invocation.inbox.lanes.change(
            self.lane,
            lambda found: changed.with_growth_of(found) if found.has_only_grown_since(self.lane) else found,
        )

    def _finish(self, result: Result) -> Stepped:
        """Most such results follow from the lane as it is, and so need no write of their own."""
        event, lane = self.event, self.lane
        if event.id in lane.attempts or lane.consumer in event.reruns:
            lane = self._change_as_decided(self._at_event.passed(event.id).finish(event, result))
            if not lane.result_of(event):
                return Stepped(lane)
        outcomes.log_result(event, self.spec.name, result)
        return Stepped(lane, result)

    def _run(self, order: Order) -> Stepped:
        inbox, event, spec = self.invocation.inbox, self.event, self.spec
        before = self.lane.attempts.get(event.id) or Attempts()
        failed_at = before.failures[-1].at if before.failures else None
        runner = self.invocation.processes.reserve(
            spec.name, self.wait_for_process.total_seconds(), failed_at=failed_at
        )
        if runner is None:
            return Stepped(self.lane)
        try:
            claim, presumed = Claim(inbox, self.lane), self._failed(before, DIED)
            if not claim.take(
                replace(self._at_event, mirror=bool(spec.mirrors)).with_attempts(event.id, presumed)
            ):
                return Stepped(claim.lane)
            if not self._may_still_start():
                return Stepped(inbox.lanes.change(claim.lane, partial(self._unclaimed, claim.owner)))
            call, started = self._call(order, presumed.total), clock.now()
            lookup = Lookup(inbox, self.flags, self.lane, before, event, call.body)
            reply = Supervisor(inbox, claim, lookup, self._state, self.quick, self.permit).run(runner, call)
        finally:
            runner.release()
        if isinstance(reply, Done):
            result = result_for(
                event,
                spec.name,
                Outcome.DONE,
                replace(before, total=presumed.total),
                clock.now(),
                order=order,
            )
            return self._record_success(claim, lookup, order, result, started)
        return self._record_wait(claim, self._after(reply, before, lookup), reply, first=before.total == 0)

    def _may_still_start(self) -> bool:
        """Starting a process or claiming may have taken long enough for a pause or an erasure to return."""
        if clock.now() - self.read_at > FRESH_FOR:
            read_at = clock.now()
            event, flags = self.invocation.inbox.flags.read_with(self.event.key)
            allowed = state_in(flags, self.spec.name).allows_call(clock.now(), probe=self.probe)
            if (
                not (allowed and event and event.erased == self.event.erased)
                or clock.now() - read_at > FRESH_FOR
            ):
                return False
        permitted = self.permit is None or (self.permit.until > clock.now() and not self.permit.handed_over)
        return permitted and self.invocation.has_time_for(self.spec.timeout)

    def _unclaimed(self, owner: str, found: Lane) -> Lane:
        if found.lease_owner != owner:
            return found
        before = self.lane.attempts.get(self.event.id)
        return found.released().with_attempts(self.event.id, before)

    def _call(self, order: Order, attempt: int) -> Call:
        event, body = self.event, self.event.body
        if event.erased and (subject := object_of(event.partition)):
            body = envelope_body(event.id, event.type, event.created_at, subject)
        assert body is not None
        context = Context(
            order=order,
            source=event.source,
            attempt=attempt,
            replay=replay_id(event, self.spec.name),
            idempotency_key=idempotency_key(event, self.spec),
        )
        return Call(self.spec.name, body, event.sequence, context, self.spec.timeout)

    def _record_success(
        self, claim: Claim, lookup: Lookup, order: Order, result: Result, started: datetime
    ) -> Stepped:
        def succeeded(found: Lane) -> Lane:
            if found.lease_owner != claim.owner:
                return found
            lane = lookup.noted_on(
                replace(found.released(), synced_at=started if self.spec.mirrors else None)
            )
            return lane.ran(self.event, order, self.spec.late).finish(self.event, result)

        lane = self.invocation.inbox.lanes.change(claim.lane, succeeded)
        outcomes.log_result(self.event, self.spec.name, result)
        if self._state.failing_objects:
            self.invocation.inbox.consumer_states.close_breaker(self.spec.name)
        return Stepped(lane, result if lane.result_of(self.event) else None, called=True)

    def _record_wait(self, claim: Claim, attempts: Attempts, reply: Reply, *, first: bool) -> Stepped:
        inbox, event = self.invocation.inbox, self.event

        def failed(found: Lane) -> Lane:
            if found.lease_owner != claim.owner:
                return found
            lane = found.released().with_attempts(event.id, attempts)
            # An older event may have come during the call, and must not wait for this one's retry.
            overtaken = (
                found.generation != self.lane.generation
                or (found.backlog_from or self.oldest_waiting) < self.oldest_waiting
            )
            return (
                lane
                if overtaken and found.backlog_from
                else lane.blocked(event, attempts.block(event.id), clock.now())
            )

        lane = inbox.lanes.change(claim.lane, failed)
        outcomes.log_wait(inbox.measure, event, self.spec.name, attempts, reply)
        if isinstance(reply, Failed) and first and not self._state.breaker_open:
            outcomes.log_breaker(
                self.spec.name, inbox.consumer_states.note_failure(self.spec.name, event.partition)
            )
        return Stepped(lane, called=True)

    def _after(self, reply: Later | GaveUp | Failed, before: Attempts, lookup: Lookup) -> Attempts:
        match reply:
            case Later(seconds):
                absent_since = lookup.absent_since if lookup.belief is Belief.WAIT else None
                return replace(
                    before, retry_at=clock.now() + timedelta(seconds=seconds), absent_since=absent_since
                )
            case GaveUp(reason):
                failed = self._failed(before, f"GiveUp: {reason}")
                return replace(failed, retry_at=None, absence_doubted=lookup.belief is Belief.DOUBT)
        return self._failed(before, reply.message)

    def _failed(self, attempts: Attempts, message: str) -> Attempts:
        text = message.encode(errors="backslashreplace").decode()[:LONGEST_MESSAGE]
        retry_at = retry.after_failure(attempts.used + 1, self.spec.retry_for, clock.now(), random())
        return attempts.failed(Failure(clock.now(), text), retry_at)
