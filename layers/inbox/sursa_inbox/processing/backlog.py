"""One lane's waiting events, as its consumer's pass works through them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import Order, oldest_first
from sursa_inbox.model.events.stored_event import CORRECTION, Outcome, Result, State, StoredEvent, event_sort
from sursa_inbox.model.lanes.decision import Circumstances, Finish, Run, decide
from sursa_inbox.model.lanes.lane import MOST_IN_A_BATCH, Lane
from sursa_inbox.processing import outcomes
from sursa_inbox.processing.commands import Commands, log_refusal
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.limits import ByteBudget
from sursa_inbox.processing.listing import first_portion
from sursa_inbox.processing.object_pass import ObjectPass
from sursa_inbox.processing.share import Share
from sursa_inbox.processing.step import Step
from sursa_inbox.processing.tasks import side_by_side
from sursa_inbox.storage import event_rows
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.events import OpenEvent
from sursa_inbox.storage.flags import MOST_EVENTS_READ, ConsumerFlags
from sursa_inbox.storage.table import ConditionFailed

DISPATCH_FOR = timedelta(seconds=5)

_Row = tuple[StoredEvent | None, ConsumerFlags, datetime]  # with when both were read


@dataclass
class Backlog:
    invocation: Invocation
    lane: Lane
    pending: list[OpenEvent] = field(default_factory=list)  # empty once there is no more to do for now
    progressed: bool = False
    called: bool = False  # in the last advance
    results: int = 0  # of that call
    failed: bool = False  # an error has left the lane in an unknown state
    _listed: Lane | None = None  # the lane as it was when `pending` was listed
    _rest_from: datetime | None = None  # the earliest event that may wait beyond `pending`
    _synced: bool = False

    def open(self, deployment: Deployment) -> None:
        """Carry out the lane's commands, and list what is next."""
        read = self.lane = self.invocation.inbox.lanes.get(self.lane.partition, self.lane.consumer)
        if read.is_leased(clock.now()):
            return
        self.lane = Commands(self.invocation, deployment, read).carry_out()
        self.progressed = self.lane != read
        spec = deployment.specs.get(read.consumer)
        if spec and spec.module in deployment.unknown:  # it may yet want kept events between those that wait
            return
        # A job's lane goes back into the queue, behind live work.
        if spec and self.lane.can_drain(clock.now()) and not (self.progressed and self.lane.bulk):
            self._list(spec)

    def gather(self, spec: Spec, room: int, budget: ByteBudget, *, probe: bool) -> Share | None:
        """Finish the events at the head that need no call. Returns those that are next, up to `room`."""
        self.results = 0
        return self._gather(spec, room, budget, probe)

    def conclude(self, share: Share, width: int = 1) -> None:
        """Write the call's results to their events, `width` at a time."""
        if share.failed:
            return self.give_up()
        self.lane, self.called, self.results = share.lane, share.called, len(share.results)
        self.progressed |= share.called or bool(share.results)
        done = [(turn.event, result) for turn, result in zip(share.turns, share.results, strict=False)]
        side_by_side(lambda pair: self._settle(*pair), done, width)
        del self.pending[: len(done)]
        if share.called and share.withdrawn:
            return None  # the batch was split, and the same events are next
        if len(done) < len(share.turns):
            self.pending = []
        elif share.spec.mirrors or not self.pending:
            self._synced = bool(share.spec.mirrors) and share.called
            self._gather(share.spec, 0, ByteBudget(), probe=False)
        return None

    def give_up(self) -> None:
        self.pending, self.progressed, self.failed = [], False, True

    def _gather(self, spec: Spec, room: int, budget: ByteBudget, probe: bool) -> Share | None:
        inbox = self.invocation.inbox
        rows = self._rows(room + 1 if spec.batch_size else 1)
        while self.pending and self._is_as_listed() and self.invocation.has_time_for():
            event, flags, read_at = next(rows)
            if event is None or spec.name not in event.waiting:
                self._pop()
                continue
            if (newest_is_lost := self._pin_newest(spec, event)) is None:
                break
            deployment = self.invocation.deployment(flags)
            may_call = (
                room > 0
                and state_in(flags, spec.name).allows_call(clock.now(), probe=probe)
                and deployment.specs.get(spec.name) == spec
                and self.invocation.can_call(spec, deployment)
            )
            given = Circumstances(clock.now(), inbox.retention, may_call, self._synced, newest_is_lost)
            stepped = Step(inbox.lanes, spec, self.lane, event, given, self._oldest()).take()
            if isinstance(stepped, Run):
                share = Share(inbox, spec, self.lane, flags, read_at, self._oldest())
                if _add(share, event, stepped.order, budget) and spec.batch_size and not spec.mirrors:
                    self._fill(share, rows, room, budget, given)
                return share if share.turns else None
            self.progressed |= stepped.lane.block != self.lane.block
            self.lane = stepped.lane
            if stepped.result is None:
                break
            self._settle(event, stepped.result)
            self._pop()
        else:
            self._clear_if_drained()
        self.pending = []
        return None

    def _fill(
        self, share: Share, rows: Iterator[_Row], room: int, budget: ByteBudget, given: Circumstances
    ) -> None:
        """Each further event is judged as if those before it had succeeded."""
        spec, first = share.spec, share.turns[0]
        ahead = self.lane.ran(first.event, first.order, spec.late)
        while len(share.turns) < len(self.pending):
            event, _, _ = next(rows)
            if event is None or spec.name not in event.waiting:
                self._pop(len(share.turns))
                continue
            match decide(event, ahead, spec, given):
                case Finish(Result(Outcome.SKIPPED) as result, False) if not ahead.must_record(event):
                    outcomes.log_result(event, spec.label, result)
                    self._settle(event, result)
                    self._pop(len(share.turns))
                case Run(order) if len(share.turns) < room and _add(share, event, order, budget):
                    ahead = ahead.ran(event, order, spec.late)
                case _:
                    share.next_received_at = event.received_at
                    return

    def _rows(self, at_once: int) -> Iterator[_Row]:
        """Those of the pending events, read as they are needed."""
        keys = [self._key(each.order_key.id) for each in self.pending]
        at_once = min(at_once, MOST_EVENTS_READ)
        for start in range(0, len(keys), at_once):
            read_at = clock.now()
            events, flags = self.invocation.inbox.flags.read_with_all(keys[start : start + at_once])
            yield from ((event, flags, read_at) for event in events)

    def _list(self, spec: Spec) -> None:
        """A pass may be moving events from new to waiting, and a delivery may move one back. So the new ones
        are read before and after the waiting ones. One that slips past all three reads has changed the lane.
        """
        inbox, lane = self.invocation.inbox, self.lane
        ahead = self._undispatched(spec)
        waiting = inbox.events.open(lane.partition, State.WAIT, lane.backlog_from)
        listing = first_portion(
            (entry for entry in waiting if spec.name in entry.waiting),
            min(spec.batch_size or 1, MOST_IN_A_BATCH) + 1,
        )
        ahead += self._undispatched(spec) if listing.entries else []

        events = (entry.order_key.created_at for entry in listing.entries if not entry.is_sync_request)
        newest = max(events, default=None)
        ahead = [
            each
            for each in ahead
            if each.state is State.NEW or (newest and each.order_key.created_at < newest)
        ]
        self.pending = list(takewhile(lambda each: each not in ahead, oldest_first(ahead + listing.entries)))
        later = [each.order_key.created_at for each in ahead + listing.entries if each not in self.pending]
        self._listed, self._rest_from = lane, min(filter(None, [*later, listing.rest_from]), default=None)
        if self.pending:
            return
        if ahead:
            ObjectPass(self.invocation, lane.partition, calls=False).run(clock.now() + DISPATCH_FOR, newest)
            self.progressed = True
        self._clear_if_drained()

    def _undispatched(self, spec: Spec) -> list[OpenEvent]:
        """The oldest held event and the oldest new one that this consumer is to get."""
        found: dict[State, OpenEvent] = {}
        entries = self.invocation.inbox.events.open(self.lane.partition, State.NEW)
        for entry in entries:
            if State.NEW in found and entry.order_key.created_at > found[State.NEW].order_key.created_at:
                break
            if spec.name in entry.waiting or (
                spec.takes(entry.type, self.lane.partition) and not entry.is_sync_request
            ):
                found[entry.state] = oldest_first([entry, found.get(entry.state, entry)])[0]
        return list(found.values())

    def _pin_newest(self, spec: Spec, event: StoredEvent) -> bool | None:
        """Before a rerun takes a copy of state back in time, see that the newest event will follow.

        True if it cannot. None if it has only now been made to wait, so that the lane must be listed again.
        """
        position = self.lane.position
        if spec.late != "skip" or position is None or not self.lane.is_rewound_by(event):
            return False
        if self.lane.result_of(event):  # it has run, and the newest was seen to then
            return False
        newest = self.invocation.inbox.events.get(self._key(position.last))
        if newest is None or newest.erased or not spec.takes(newest.type, newest.partition):
            log_refusal(self.lane, f"the object's newest event, {position.last}, can no longer run")
            return True
        if spec.name in newest.waiting or position.last in self.lane.skipped:
            return False
        rerun, result = event.reruns[spec.name], newest.results.get(spec.name)
        commands = Commands(self.invocation, Deployment(), self.lane)
        commands.reopen([newest], CORRECTION + uuid4().hex[:8] if result and result.rerun == rerun else rerun)
        self.lane, self.progressed = commands.lane, True
        return None

    def _settle(self, event: StoredEvent, result: Result) -> None:
        """Write the result to the event. If a delivery has added a sequence, the lane learns that first."""
        inbox, name = self.invocation.inbox, self.lane.consumer
        row: StoredEvent | None = event
        while row and name in row.waiting and row.dispatch_id(name) == event.dispatch_id(name):
            self.lane = inbox.lanes.change(self.lane, partial(Lane.with_sequence, event=row))
            try:
                inbox.events.save(row, row.finished_by(name, result))
                return
            except ConditionFailed as failure:
                row = event_rows.from_item(failure.found) if failure.found else None

    def _clear_if_drained(self) -> None:
        listed = self._listed
        if self.pending or self._rest_from or listed is None:
            return

        def cleared(found: Lane) -> Lane:
            same = (found.generation, found.backlog_to) == (listed.generation, listed.backlog_to)
            return (
                found.cleared() if same and not found.commands and not found.is_leased(clock.now()) else found
            )

        self.lane = self.invocation.inbox.lanes.change(self.lane, cleared)
        self.progressed = True

    def _is_as_listed(self) -> bool:
        return (
            self._listed is not None
            and self.lane.generation == self._listed.generation
            and not self.lane.commands
        )

    def _oldest(self) -> datetime:
        return min(filter(None, [*(each.order_key.created_at for each in self.pending), self._rest_from]))

    def _pop(self, index: int = 0) -> None:
        del self.pending[index]
        self.progressed = True

    def _key(self, event_id: str) -> tuple[str, str]:
        return self.lane.partition, event_sort(event_id)


def _add(share: Share, event: StoredEvent, order: Order, budget: ByteBudget) -> bool:
    event = share.inbox.events.with_body(event)
    if fits := budget.take(len(event.body or b"")):
        share.add(event, order)
    return fits
