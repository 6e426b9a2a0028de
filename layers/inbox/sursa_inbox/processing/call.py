"""One call of a handler: its claim, its run and its record. The scheduler says when each happens."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import partial

from sursa_inbox import clock, threads, traces
from sursa_inbox.consumers.calls import (
    LONGEST_REPORT,
    BatchCall,
    Call,
    Failed,
    Question,
    ReadRequest,
    Reply,
    Runner,
)
from sursa_inbox.consumers.verdicts import hold_until
from sursa_inbox.model.events.stored_event import split_run_id
from sursa_inbox.processing.gathering import Gathering
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.open_lane import OpenLane
from sursa_inbox.processing.recording import Recording, note_failures, on_each
from sursa_inbox.processing.share import Share, Turn
from sursa_inbox.processing.stopwatch import Stopwatch
from sursa_inbox.scheduler import news
from sursa_inbox.scheduler.instructions import Claim
from sursa_inbox.scheduler.moment import LONG_AGO
from sursa_inbox.scheduler.news import News
from sursa_inbox.scheduler.tuning import RESERVE
from sursa_inbox.side_by_side import WIDTH, side_by_side
from sursa_inbox.storage.flags import MOST_EVENTS_READ

WAIT_FOR_PROCESS = timedelta(seconds=90)
CHECK_EVERY = timedelta(seconds=5)  # for a `stop_at` that has moved forward

LOST_LEASE = Failed(
    "its lease could not be renewed", "It was stopped, because the table could not be reached."
)
LOST_TOUCH = Failed("the processor lost touch with it", "It was stopped after an error in the processor.")


class HandlerCall:
    def __init__(self, invocation: Invocation, told: Claim) -> None:
        self._invocation, self._told, self._spec = invocation, told, told.spec
        self._id = told.spec.name, told.call
        self.stop_at = LONG_AGO
        self._gathering = Gathering(invocation, told.spec, probe=told.is_probe)
        self._lanes: list[OpenLane] = []  # those that it has claimed
        self._shares: list[Share] = []
        self._runner: Runner | None = None
        self._call: Call | BatchCall | None = None
        self._reply: Reply | None = None
        self._for_process = timedelta(0)

    @property
    def _turns(self) -> list[Turn]:
        return [turn for share in self._shares for turn in share.turns]

    def claim(self) -> list[News]:
        rooms = [(lane.handle, room) for lane, room in self._told.lanes]
        gathered = self._gathering.gather(rooms)
        with self._invocation.surviving_errors(consumer=self._spec.label):
            if self._gathering.is_throttled:
                self._invocation.read_flags()
            if gathered and self._reserve([turn for _, share in gathered for turn in share.turns]):
                size = sum(len(share.turns) for _, share in gathered)
                on_each([share for _, share in gathered], lambda share: share.claim(size))
        self._conclude([(lane, share) for lane, share in gathered if not share.is_claimed])
        self._lanes = [lane for lane, share in gathered if share.is_claimed]
        self._shares = [share for _, share in gathered if share.is_claimed]
        claimed = {lane.partition for lane in self._lanes}
        left_out = [lane for lane, _ in rooms if lane.partition not in claimed]
        returned = [self._returned(left_out)] if left_out else []
        if not self._shares:
            self._end()
            return [*returned, news.CallEnded(*self._id, called=bool(self._gathering.unreadable))]
        read_at, size = min(share.read_at for share in self._shares), self._gathering.budget.used
        return [
            *returned,
            news.Claimed(*self._id, self, self._lanes[0].partition, read_at, self._lease_ends, size),
        ]

    def recheck(self) -> list[News]:
        """Waiting for a slot or a process may have taken long enough for a pause, an erasure or a canceller."""
        read_at, events = clock.now(), [turn.event for turn in self._turns]

        def are_unchanged(start: int) -> bool:
            chosen = events[start : start + MOST_EVENTS_READ]
            rows = self._invocation.read_rows([event.key for event in chosen])
            return all(
                row.event and row.event.erased == event.erased
                for row, event in zip(rows, chosen, strict=True)
            )

        with self._invocation.surviving_errors(consumer=self._spec.label):
            is_cancelled = any(share.is_cancelled() for share in self._shares)
            if not is_cancelled and all(side_by_side(are_unchanged, range(0, len(events), MOST_EVENTS_READ))):
                return [news.Rechecked(*self._id, read_at)]
        return [news.Rechecked(*self._id, None)]

    def run(self, not_after: datetime) -> list[News]:
        runner, spec = self._runner, self._spec
        assert runner is not None
        with self._invocation.surviving_errors(consumer=spec.label):
            items = [item for share in self._shares for item in share.items()]
            timer = split_run_id(self._turns[0].event.id)[1]
            first, trace = items[0], self._trace()
            self._call = (
                BatchCall(spec.name, tuple(items), trace)
                if spec.batch_size and not timer
                else Call(spec.name, first.body, first.sequence, first.context, timer, trace)
            )
            if clock.now() <= not_after:
                self._reply = LOST_TOUCH
                runner.start(self._call)
                started = clock.now()
                if spec.interval:
                    self._invocation.post(news.Started(*self._id, started))
                self._reply = self._watch(runner)
                stopwatch = Stopwatch(started, clock.now(), self._for_process, len(items))
                for share in self._shares:
                    share.stopwatch = stopwatch
        # No other call may start while this one's process is being released.
        if self._reply and (until := hold_until(self._reply, clock.now())):
            self._invocation.post(news.HoldAsked(*self._id, until))
        self._release()
        return [news.Replied(*self._id)]

    def renew(self) -> list[News]:
        """Once one fails, the call will be stopped, so a batch's other lanes need not fail as slowly."""
        failed: list[Share] = []

        def renew(share: Share) -> None:
            if not failed and not share.renew():
                failed.append(share)

        with self._invocation.surviving_errors(consumer=self._spec.label):
            side_by_side(renew, self._shares)
            return [news.Renewed(*self._id, None if failed else self._lease_ends)]
        return [news.Renewed(*self._id, None)]

    def record(self, *, split: bool) -> list[News]:
        invocation, reply = self._invocation, self._reply
        self._release()
        with invocation.surviving_errors(consumer=self._spec.label):
            if reply is None:
                on_each(self._shares, lambda share: share.withdraw(split=split))
            else:
                Recording(invocation, self._spec, self._shares).record(reply)
        self._conclude(list(zip(self._lanes, self._shares, strict=True)))
        self._end()
        ended = news.CallEnded(
            *self._id, any(share.results for share in self._shares), called=reply is not None
        )
        if not (isinstance(reply, Failed) and reply.process_lost and self._call and len(self._turns) == 1):
            return [self._returned(self._lanes), ended]
        invocation.post(self._returned(self._lanes), ended)
        if invocation.has_time_for(LONGEST_REPORT - RESERVE.total_seconds()):
            invocation.processes.report_failure(self._call, reply)
        return []

    @property
    def _lease_ends(self) -> datetime:
        return min(share.lane.lease_ends or LONG_AGO for share in self._shares)

    def _trace(self) -> str | None:
        """A call of several events belongs to none of theirs, and so to the invocation's."""
        first, *others = self._turns
        return first.event.trace if first.event.trace and not others and traces.is_on() else traces.current()

    def _reserve(self, turns: Sequence[Turn]) -> bool:
        invocation = self._invocation
        failed_at = max((each.at for turn in turns for each in turn.reader.attempts.failures), default=None)
        asked_at = clock.now()
        wait = min(WAIT_FOR_PROCESS, invocation.deadline - RESERVE - asked_at)
        self._runner = invocation.processes.reserve(
            self._spec.name, max(wait.total_seconds(), 0), failed_at=failed_at
        )
        self._for_process = clock.now() - asked_at
        return self._runner is not None

    def _release(self) -> None:
        """This stops a handler that has not returned."""
        runner, self._runner = self._runner, None
        if runner:
            with self._invocation.surviving_errors(consumer=self._spec.label):
                runner.release()

    def _watch(self, runner: Runner) -> Reply:
        """It makes no request itself, so nothing can keep it from stopping the handler in time."""
        turns, ends = self._turns, clock.now() + timedelta(seconds=self._spec.timeout)
        while True:
            now = clock.now()
            message = runner.wait(max((min(ends, self.stop_at, now + CHECK_EVERY) - now).total_seconds(), 0))
            if isinstance(message, Question):
                self._answer(runner, turns[message.item if isinstance(message, ReadRequest) else 0], message)
            elif message is not None:
                return message
            if clock.now() >= ends:
                return _timed_out(self._spec.timeout)
            if clock.now() >= self.stop_at:
                return LOST_LEASE

    def _answer(self, runner: Runner, turn: Turn, question: Question) -> None:
        def answer() -> None:
            with self._invocation.surviving_errors(turn.event.partition, self._spec.label):
                if isinstance(question, ReadRequest):
                    return runner.answer(turn.reader.answer(question))
                return runner.answer(turn.steps.answer(question))
            return runner.answer(Failed("", "The processor could not answer, after an error of its own."))

        if self._spec.mirrors:
            runner.answer(turn.current)
        elif not threads.started(answer):
            runner.answer(
                Failed("", "The processor could not answer, since handlers have taken all threads.")
            )

    def _conclude(self, pairs: Sequence[tuple[OpenLane, Share]]) -> None:
        width = max(WIDTH // max(len(pairs), 1), 1)
        side_by_side(lambda pair: self._attempt(pair[0], partial(pair[0].conclude, pair[1], width)), pairs)

    def _attempt(self, lane: OpenLane, work: Callable[[], None]) -> None:
        with self._invocation.surviving_errors(lane.partition, self._spec.label):
            return work()
        return lane.give_up()

    def _end(self) -> None:
        self._release()
        if self._gathering.unreadable and not any(share.results for share in self._shares):
            with self._invocation.surviving_errors(consumer=self._spec.label):
                note_failures(self._invocation, self._spec, self._gathering.unreadable)

    def _returned(self, lanes: Sequence[OpenLane]) -> news.LanesReturned:
        return news.LanesReturned.of(self._spec.name, [lane.report() for lane in lanes])


def _timed_out(seconds: float) -> Failed:
    advice = "Set timeouts on its network calls, or raise the consumer's `timeout`."
    return Failed(f"stopped after {seconds:g} s", f"It was stopped after {seconds:g} s. {advice}", True)
