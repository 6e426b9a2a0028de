"""One lane's waiting events, as an invocation works through them.

Another invocation may have the same lane open. Whichever writes second finds the lane changed, and gives up.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import Order, OrderKey
from sursa_inbox.model.events.stored_event import (
    CORRECTION,
    Outcome,
    Result,
    StoredEvent,
    event_sort,
)
from sursa_inbox.model.lanes.decision import Circumstances, Finish, Run, decide
from sursa_inbox.model.lanes.lane import Lane, WorkKind
from sursa_inbox.model.lanes.work import work_of
from sursa_inbox.processing import outcomes, unloaded
from sursa_inbox.processing.backlog_listing import Waiting, list_waiting
from sursa_inbox.processing.commands import Commands, log_refusal, run_again
from sursa_inbox.processing.invocation import Consumers, Invocation, Row
from sursa_inbox.processing.open_lane import ByteBudget
from sursa_inbox.processing.share import Share
from sursa_inbox.processing.step import Step
from sursa_inbox.processing.step_log import without_steps
from sursa_inbox.processing.timers import store_timer_result
from sursa_inbox.processing.timing import Timing, is_timer
from sursa_inbox.scheduler.instructions import OpenLanes
from sursa_inbox.scheduler.news import Candidate, Closed, LanesReturned, News
from sursa_inbox.scheduler.tuning import FRESH_FOR
from sursa_inbox.side_by_side import side_by_side
from sursa_inbox.storage import event_rows
from sursa_inbox.storage.flags import MOST_EVENTS_READ
from sursa_inbox.storage.table import ConditionFailed, Key


def open_lanes(invocation: Invocation, told: OpenLanes) -> list[News]:
    read_at = clock.now()
    lanes, flags = invocation.inbox.lanes.with_flags(told.consumer, told.partitions)
    consumers = invocation.consumers(flags, read_at)
    drains = [Drain(invocation, lane) for lane in lanes]

    def attempt(drain: Drain) -> None:
        with invocation.surviving_errors(drain.partition, told.consumer):
            return drain.open(consumers, with_commands=told.with_commands)
        return drain.give_up()

    side_by_side(attempt, drains)
    # A batch reads its events when it is claimed.
    if (spec := consumers.deployment.specs.get(told.consumer)) and not spec.batch_size:
        read_first_rows(invocation, drains)
    return [LanesReturned.of(told.consumer, [drain.report() for drain in drains])]


def read_first_rows(invocation: Invocation, drains: Sequence["Drain"]) -> None:
    """Reads each lane's next event, all together, which saves each a call. After an error, each reads its own."""
    unread = [each for each in drains if each.pending and each.fresh_first_row is None]
    with invocation.surviving_errors():
        rows = invocation.read_rows([each.key(each.pending[0].id) for each in unread])
        for drain, row in zip(unread, rows, strict=True):
            drain.first_row = row


class Drain:
    def __init__(self, invocation: Invocation, lane: Lane) -> None:
        self._invocation, self._inbox = invocation, invocation.inbox
        self.lane = self._listed = lane  # the second as it was when `pending` was listed
        self.pending: list[OrderKey] = []  # empty once there is no more to do for now
        self.first_row: Row | None = None
        self._waiting = Waiting([])
        self._progressed = self._failed = self._synced = self._has_large_events = False
        self._has_had_its_batch = False  # it is then listed again, so that it can fill the next
        self._timing = Timing()
        self._is_offered_alone = False  # it was last reported with a timer next, which shares no call

    @property
    def partition(self) -> str:
        return self.lane.partition

    @property
    def fresh_first_row(self) -> Row | None:
        row = self.first_row
        return row if row and clock.now() - row.read_at < FRESH_FOR * 0.7 else None

    def key(self, event_id: str) -> Key:
        return self.partition, event_sort(event_id)

    def open(self, consumers: Consumers, *, with_commands: bool) -> None:
        """Carry out the lane's commands, and list what is next."""
        read, deployment = self.lane, consumers.deployment
        if read.is_leased(clock.now()):
            return
        unloaded.offer_ahead_of(self._inbox, read, deployment)
        if with_commands:
            self.lane = Commands(self._invocation, consumers, read).carry_out()
        self._progressed = self.lane != read or (
            not with_commands and bool(read.commands or read.correction())
        )
        spec = deployment.specs.get(read.consumer)
        if spec is None or spec.module in deployment.unknown:  # it may yet want kept events between these
            return
        # A job's lane goes back into the queue, behind live work.
        if self.lane.can_drain(clock.now()) and not (
            self.lane.commands or (self._progressed and self.lane.is_bulk)
        ):
            self._listed, self._waiting = self.lane, list_waiting(self._inbox.events, self.lane, spec)
            self.pending = list(self._waiting.next)
            if spec.debounces or self.lane.timers:
                self.lane, self.pending = self._timing.plan(
                    self._invocation, consumers, self.lane, self._waiting
                )
                self._progressed |= self.lane != self._listed
            self._clear_if_drained()

    def report(self) -> Candidate | Closed:
        now, lane = clock.now(), self.lane
        work = work_of(lane, now)
        if work and self.pending and self._is_as_listed() and not self._has_had_its_batch:
            first = self.first_row.event if self.first_row else None
            is_large = first.in_s3 if first else self._has_large_events
            self._is_offered_alone = is_timer(self.pending[0])
            if self._is_offered_alone:
                return Candidate(replace(work, kind=WorkKind.TIMER, events=1), self, 1, is_large)
            events = max(len(self.pending) - self._timing.ending, 1)
            return Candidate(replace(work, events=events), self, lane.batch_limit, is_large)
        is_not_due = work is not None and work.due > now
        return Closed(
            self.partition,
            work,
            progressed=self._progressed or is_not_due or not self._is_as_listed() or self._has_grown,
            failed=self._failed,
            was_taken=lane.is_leased(now),
            file_before=self._waiting.file_before or self._timing.file_before,
        )

    def conclude(self, share: Share, width: int = 1) -> None:
        if share.failed:
            return self.give_up()
        self.lane = share.lane
        self._progressed |= share.called or bool(share.results)
        self._has_had_its_batch = (
            bool(share.spec.batch_size and share.results) and not share.turns[0].event.origin
        )
        done = [(turn.event, result) for turn, result in zip(share.turns, share.results, strict=False)]
        side_by_side(lambda pair: self._settle(*pair), [each for each in done if not each[0].origin], width)
        del self.pending[: len(done)]
        if share.called and share.withdrawn:
            return None  # the batch was split, and the same events are next
        if len(done) < len(share.turns):
            self.pending = []
        elif share.spec.mirrors or not self.pending:
            self._synced = bool(share.spec.mirrors) and share.called
            self.gather(share.spec, 0, ByteBudget(), probe=False)
        return None

    def give_up(self) -> None:
        self.pending, self._failed = [], True

    def gather(self, spec: Spec, room: int, budget: ByteBudget, *, probe: bool) -> Share | None:
        rows, read_after = iter(list[Row]()), None
        while self.pending and self._is_as_listed() and self._invocation.has_time_for():
            if read_after is not self.lane:  # no decision may rest on an event that was read before its lane
                rows, read_after = (
                    self._rows(max(room + 1 if spec.batch_size else 1, self._timing.ending)),
                    self.lane,
                )
            row = next(rows)
            if row.consumers.deployment.specs.get(spec.name) != spec:
                break
            if self._timing.awaits_filing(row.event, self.pending[0], spec):
                break
            if (event := self._timing.run_of(row.event, self.pending[0], spec)) is None:
                self._pop()
                continue
            if (newest_is_lost := self._pin_newest(spec, event)) is None:
                break
            # The scheduler would not start the call. This saves the claim, and a mirror's read of Sursa.
            may_call = room > 0 and row.consumers.states[spec.name].allows_call(clock.now(), probe=probe)
            given = Circumstances(clock.now(), self._inbox.retention, may_call, self._synced, newest_is_lost)
            flags, before, judged = (
                row.consumers.flags,
                self.lane,
                self._timing.judged(given, event, self.lane),
            )
            stepped = Step(
                self._inbox.lanes, spec, before, event, judged, self._oldest(), self._listed
            ).take()
            if isinstance(stepped, Run):
                if spec.batch_size and bool(event.origin) != self._is_offered_alone:
                    return None  # the scheduler has made room for the other kind of call
                share = Share(
                    self._invocation,
                    spec,
                    before,
                    flags,
                    row.read_at,
                    self._oldest(),
                    self._timing.cancellers,
                )
                may_have_more = spec.batch_size and not (spec.mirrors or event.origin)
                if self._add(share, event, stepped.order, budget) and may_have_more:
                    self._fill(share, rows, room, budget, given)
                return share if share.turns else None
            self._progressed |= stepped.lane.block != self.lane.block
            self.lane = stepped.lane
            if stepped.result is None:
                break
            self._settle(event, without_steps(self._inbox, flags, before, event.id, stepped.result))
            self._pop()
        else:
            self._clear_if_drained()
        self.pending = []
        return None

    def _add(self, share: Share, event: StoredEvent, order: Order, budget: ByteBudget) -> bool:
        """False if it does not fit, or if its body turns out to be gone, which calls for a new decision."""
        loaded, self._has_large_events = self._inbox.events.with_body(event), event.in_s3
        if fits := loaded.erased == event.erased and budget.take(len(loaded.body or b"")):
            share.add(loaded, order)
        return fits

    def _fill(
        self, share: Share, rows: Iterator[Row], room: int, budget: ByteBudget, given: Circumstances
    ) -> None:
        """Each further event is judged as if those before it had succeeded."""
        spec, first = share.spec, share.turns[0]
        ahead = self.lane.ran(first.event, first.order, spec.late)
        while len(share.turns) < len(self.pending) and not is_timer(self.pending[len(share.turns)]):
            event = next(rows).event
            if event is None or spec.name not in event.waiting:
                self._pop(len(share.turns))
                continue
            match decide(event, ahead, spec, self._timing.judged(given, event, ahead)):
                case Finish(Result(Outcome.SKIPPED) as result, False) if not ahead.must_record(event):
                    outcomes.log_result(event, spec.label, result)
                    self._settle(event, without_steps(self._inbox, share.flags, ahead, event.id, result))
                    self._pop(len(share.turns))
                case Run(order) if len(share.turns) < room and self._add(share, event, order, budget):
                    ahead = ahead.ran(event, order, spec.late)
                case _:
                    share.next_received_at = event.received_at
                    return

    def _rows(self, at_once: int) -> Iterator[Row]:
        """The rows of the pending events, read as they are needed."""
        keys, first, self.first_row = [self.key(each.id) for each in self.pending], self.fresh_first_row, None
        if first:
            yield first
        at_once = min(at_once, MOST_EVENTS_READ)
        for start in range(bool(first), len(keys), at_once):
            yield from self._invocation.read_rows(keys[start : start + at_once])

    def _pin_newest(self, spec: Spec, event: StoredEvent) -> bool | None:
        """Before a rerun takes a copy of state back in time, see that the newest event will follow.

        True if it cannot. None if it has only now been made to wait, so that the lane must be listed again.
        """
        position = self.lane.position
        if spec.late != "skip" or position is None or not self.lane.is_rewound_by(event):
            return False
        if self.lane.result_of(event):  # it has run, and the newest was seen to then
            return False
        newest = self._inbox.events.get(self.key(position.last))
        if newest is None or newest.erased or not spec.takes(newest.type, newest.partition):
            log_refusal(self.lane, f"the object's newest event, {position.last}, can no longer run")
            return True
        if spec.name in newest.waiting or position.last in self.lane.skipped:
            return False
        rerun, result = event.reruns[spec.name], newest.results.get(spec.name)
        rerun = CORRECTION + uuid4().hex[:8] if result and result.rerun == rerun else rerun
        self.lane, self._progressed = run_again(self._inbox, self.lane, newest, rerun), True
        return None

    def _settle(self, event: StoredEvent, result: Result) -> None:
        """Write the result to the event. If a delivery has added a sequence, the lane learns that first."""
        inbox, name = self._inbox, self.lane.consumer
        if event.origin:
            self.lane = store_timer_result(inbox, self.lane, event, result)
            self._timing.ended.append(event.id)
            return
        row: StoredEvent | None = event
        while row and name in row.waiting and row.dispatch_id(name) == event.dispatch_id(name):
            self.lane = inbox.lanes.change(self.lane, partial(Lane.with_sequence, event=row))
            try:
                inbox.events.save(row, row.finished_by(name, result))
                return
            except ConditionFailed as failure:
                row = event_rows.from_item(failure.found) if failure.found else None

    def _clear_if_drained(self) -> None:
        listed, timing, is_whole = self._listed, self._timing, self._waiting.rest_from is None
        if self.pending or not (is_whole or timing.ended):
            return

        def cleared(found: Lane) -> Lane:
            lane, now = found.without_timers(timing.ended), clock.now()
            same = found.generation == listed.generation and found.backlog_end == listed.backlog_end
            if not (is_whole and same and found.backlog) or found.commands or found.is_leased(now):
                return lane
            if timing.wait and timing.waits_from:
                return lane.drained_to(timing.waits_from, now).with_block(timing.wait)
            return lane.cleared()

        self.lane, self._progressed = self._inbox.lanes.change(self.lane, cleared), True

    @property
    def _has_grown(self) -> bool:
        return self.lane.backlog_end != self._listed.backlog_end and self._timing.cancellers is not None

    def _is_as_listed(self) -> bool:
        """An event that was filed since goes behind the listed events, but may go before a timer."""
        lane, listed, end = self.lane, self._listed, self._listed.backlog_end
        if self.pending and lane.backlog_end != end and (end is None or end.created_at < self._oldest()):
            return False
        return lane.generation == listed.generation and lane.commands == listed.commands

    def _oldest(self) -> datetime:
        return min(
            filter(
                None,
                [
                    *(each.created_at for each in self.pending),
                    self._waiting.rest_from,
                    self._timing.waits_from,
                ],
            )
        )

    def _pop(self, index: int = 0) -> None:
        del self.pending[index]
        self._progressed = True
