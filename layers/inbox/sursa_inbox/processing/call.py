"""One call of a handler: claim its lanes, start it, watch over it, and record what came of it."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import (
    BatchCall,
    Call,
    Done,
    Failed,
    GaveUp,
    Later,
    ReadRequest,
    Reply,
    Runner,
)
from sursa_inbox.model.consumers.consumer_state import BREAKER_THRESHOLD, SLOW_FOR, ConsumerState
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.mirrors.absence import Belief
from sursa_inbox.processing import outcomes
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.limits import Pace, Permit
from sursa_inbox.processing.share import LEASE, Setback, Share, Turn
from sursa_inbox.processing.tasks import side_by_side
from sursa_inbox.storage.batch_errors import BatchErrors
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.flags import MOST_EVENTS_READ

QUICK = timedelta(seconds=0.5)
FRESH_FOR = timedelta(seconds=1)  # no handler starts on an older reading of its events and of the pauses
RENEW_AFTER = timedelta(seconds=15)
# A call stops this long before its lease ends, as AWS may be slow to fail.
LEASE_MARGIN = timedelta(seconds=30)
CHECK_EVERY = timedelta(seconds=5)

LOST_LEASE = Failed(
    "its lease could not be renewed", "It was stopped, because the table could not be reached."
)


@dataclass(eq=False)
class HandlerCall:
    invocation: Invocation
    spec: Spec
    wait_for_process: timedelta
    quick: timedelta = QUICK  # a call that takes longer marks its consumer as slow
    probe: bool = False
    permit: Permit | None = None
    pace: Pace | None = None
    _shares: list[Share] = field(default_factory=list)
    _too_slow: bool = False  # its events could not be read again in time

    def make(self, shares: list[Share]) -> None:
        """Each share then shows what came of it."""
        self._shares = shares
        failures = (each.at for turn in self._turns for each in turn.reader.attempts.failures)
        runner = self.invocation.processes.reserve(
            self.spec.name, self.wait_for_process.total_seconds(), failed_at=max(failures, default=None)
        )
        if runner is None:
            return
        try:
            size = len(self._turns)
            self._on_each(shares, lambda share: share.claim(size))
            self._shares = [share for share in shares if share.is_claimed]
            reply = self._watch(runner) if self._shares and self._start(runner) else None
        finally:
            runner.release()
            if self.permit and self._shares:
                self.permit.end(self._shares[0].lane.partition)
        if reply is None:
            self._on_each(self._shares, lambda share: share.withdraw(split=self._too_slow))
        else:
            self._record(reply)

    @property
    def _turns(self) -> list[Turn]:
        return [turn for share in self._shares for turn in share.turns]

    @property
    def _state(self) -> ConsumerState:
        return state_in(self._shares[0].flags, self.spec.name)

    def _on_each(self, shares: list[Share], work: Callable[[Share], None]) -> None:
        def attempt(share: Share) -> None:
            with self.invocation.surviving_errors(share.lane.partition, self.spec.label):
                work(share)
                return
            share.failed = True

        side_by_side(attempt, shares)

    # Starting

    def _start(self, runner: Runner) -> bool:
        spec, items = self.spec, [item for share in self._shares for item in share.items()]
        call: Call | BatchCall = (
            BatchCall(spec.name, tuple(items), spec.timeout)
            if spec.batch_size
            else Call(spec.name, items[0].body, items[0].sequence, items[0].context, spec.timeout)
        )
        with self.pace.turn(spec.interval) if self.pace and spec.interval else nullcontext():
            if not (self._is_still_wanted() and self._is_permitted()):
                return False
            runner.start(call)
            if self.pace:
                self.pace.note_start(self)
        return True

    def _is_still_wanted(self) -> bool:
        """Starting a process or claiming may have taken long enough for a pause or an erasure to return."""
        if clock.now() - min(share.read_at for share in self._shares) <= FRESH_FOR:
            return True
        read_at, events = clock.now(), [turn.event for turn in self._turns]

        def are_unchanged(start: int) -> bool:
            chosen = events[start : start + MOST_EVENTS_READ]
            rows, flags = self.invocation.inbox.flags.read_with_all([event.key for event in chosen])
            same = all(row and row.erased == event.erased for row, event in zip(rows, chosen, strict=True))
            return same and state_in(flags, self.spec.name).allows_call(clock.now(), probe=self.probe)

        unchanged = all(side_by_side(are_unchanged, range(0, len(events), MOST_EVENTS_READ)))
        self._too_slow = clock.now() - read_at > FRESH_FOR
        return unchanged and not self._too_slow

    def _is_permitted(self) -> bool:
        return (
            self.invocation.has_time_for(self.spec.timeout)
            and all(share.time_left >= LEASE_MARGIN for share in self._shares)
            and (self.pace is None or self.pace.is_stored)
            and (self.permit is None or self.permit.begin(self._shares[0].lane.partition))
        )

    # Watching

    def _watch(self, runner: Runner) -> Reply:
        """The caller releases the runner, which stops a handler that has not returned."""
        turns, ends = self._turns, clock.now() + timedelta(seconds=self.spec.timeout)
        slow_at = clock.now() + self.quick if self.spec.may_be_prompt else None
        while True:
            look_at = min(ends, slow_at or ends, clock.now() + CHECK_EVERY)
            message = runner.wait(max((look_at - clock.now()).total_seconds(), 0))
            if isinstance(message, ReadRequest):
                runner.answer(turns[message.item].answer(message))
            elif message is not None:
                return message
            if clock.now() >= ends:
                return _timed_out(self.spec.timeout)
            if slow_at and clock.now() >= slow_at:
                slow_at = None
                self._note_slow()
            if not self._keep_leases():
                return LOST_LEASE

    def _keep_leases(self) -> bool:
        if self.permit and not self.permit.handed_over and self.permit.until - clock.now() < LEASE_MARGIN:
            return False
        lost: list[Share] = []

        def renew(share: Share) -> None:
            # Once one is lost the call must stop, and not wait while a batch's other lanes fail as slowly.
            if not lost:
                share.renew()
                lost.extend([share] if share.time_left < LEASE_MARGIN else [])

        side_by_side(renew, [each for each in self._shares if each.time_left <= LEASE - RENEW_AFTER])
        return all(share.time_left >= LEASE_MARGIN for share in self._shares)

    def _note_slow(self) -> None:
        now = clock.now()
        if (self._state.slow_until or now) < now + SLOW_FOR / 2:
            with suppress(*AWS_ERRORS):  # it is only a hint
                self.invocation.inbox.consumer_states.note_slow(self.spec.name, now + SLOW_FOR)

    # Recording

    def _record(self, reply: Reply) -> None:
        ended, turns = clock.now(), self._turns
        for share in self._shares:
            share.called = True
        self._hold_if_asked(reply, ended)
        # A wait for one object's absence to be explained is that event's own.
        all_wait = isinstance(reply, Later) and all(turn.reader.belief is not Belief.WAIT for turn in turns)
        if len(turns) > 1 and not (isinstance(reply, Done) or all_wait):
            outcomes.log_split(self.spec.label, len(turns), reply)
            self._on_each(self._shares, lambda share: share.withdraw(split=True))
            return
        if len(turns) > 1 and isinstance(reply, Done):
            reply = self._without_messages(reply)
        verdicts = self._verdicts(reply)

        def record(share: Share) -> None:
            # An event whose failure ends a whole call stays alone, so that its retries split no other batch.
            limit = None if isinstance(reply, Done) else share.read.batch_limit if all_wait else 1
            done, setback = verdicts[share.lane.partition]
            share.record(done, setback, ended, limit if self.spec.batch_size else None)

        self._on_each(self._shares, record)
        self._move_breaker(verdicts)

    def _without_messages(self, reply: Done) -> Done:
        """A message may quote any event of its call, so a lane gets it only if its event was alone."""
        inbox, references = self.invocation.inbox, {}
        messages = {
            place: each.message if isinstance(each, Failed) else f"GiveUp: {each.reason}"
            for place, each in reply.failures.items()
            if not isinstance(each, Later)
        }
        if not messages:
            return reply
        with self.invocation.surviving_errors(consumer=self.spec.label):
            references = BatchErrors(inbox.table).keep(
                messages.values(),
                (share.lane.partition for share in self._shares),
                min(share.read_at for share in self._shares) + inbox.retention,
                self._none_was_erased,
            )
        failures = dict(reply.failures)
        for place, message in messages.items():
            failure, reference = failures[place], references.get(message, "")
            failures[place] = (
                replace(failure, message=failure.cause + reference)
                if isinstance(failure, Failed)
                else GaveUp(f"in a batch{reference}")
            )
        return Done(failures)

    def _none_was_erased(self) -> bool:
        keys = [turn.event.key for turn in self._turns if not turn.event.erased]
        return sum(not row.erased for row in self.invocation.inbox.history.read(keys)) == len(keys)

    def _verdicts(self, reply: Reply) -> dict[str, tuple[int, Setback | None]]:
        """By partition: how many of the lane's turns are done, and the setback of the next."""
        verdicts: dict[str, tuple[int, Setback | None]] = {}
        offset = 0
        for share in self._shares:
            size = len(share.turns)
            failures = reply.failures if isinstance(reply, Done) else {offset: reply}
            done = next((index for index in range(size) if offset + index in failures), size)
            verdicts[share.lane.partition] = (done, failures[offset + done] if done < size else None)
            offset += size
        return verdicts

    def _hold_if_asked(self, reply: Reply, ended: datetime) -> None:
        replies = reply.failures.values() if isinstance(reply, Done) else [reply]
        if waits := [each.seconds for each in replies if isinstance(each, Later) and each.whole_consumer]:
            with self.invocation.surviving_errors(consumer=self.spec.label):
                until = ended + timedelta(seconds=max(waits))
                self.invocation.inbox.consumer_states.hold(self.spec.name, until)

    def _move_breaker(self, verdicts: dict[str, tuple[int, Setback | None]]) -> None:
        if any(done for done, _ in verdicts.values()):
            if self._state.failing_objects:
                self.invocation.inbox.consumer_states.close_breaker(self.spec.name)
            return
        failed = (each for each in self._shares if isinstance(verdicts[each.lane.partition][1], Failed))
        note_failures(self.invocation, self.spec, list(failed))


def note_failures(invocation: Invocation, spec: Spec, shares: list[Share]) -> None:
    """Count them towards the breaker, if they were first attempts."""
    first = (each.lane.partition for each in shares if each.turns[0].reader.attempts.total == 0)
    partitions = list(islice(first, BREAKER_THRESHOLD))
    if partitions and not state_in(shares[0].flags, spec.name).breaker_open:
        outcomes.log_breaker(
            spec.label, invocation.inbox.consumer_states.note_failure(spec.name, *partitions)
        )


def _timed_out(seconds: float) -> Failed:
    advice = "Set timeouts on its network calls, or raise the consumer's `timeout`."
    return Failed(f"stopped after {seconds:g} s", f"It was stopped after {seconds:g} s. {advice}", True)
