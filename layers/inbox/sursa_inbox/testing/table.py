"""One consumer's events and lanes, in memory. Every change to a lane is one of the processor's own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from heapq import heappop, heappush, merge
from uuid import uuid4

from sursa_inbox.consumers.verdicts import Verdict, attempts_after
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.order import Order, oldest_first
from sursa_inbox.model.events.stored_event import (
    CORRECTION,
    Outcome,
    Result,
    Source,
    State,
    event_sort,
)
from sursa_inbox.model.lanes import debounce, timer_rules
from sursa_inbox.model.lanes.attempts import Attempts, Block
from sursa_inbox.model.lanes.claim import Claim, Success
from sursa_inbox.model.lanes.decision import Circumstances, Finish, Run, Wait, decide
from sursa_inbox.model.lanes.lane import MOST_IN_A_BATCH, Lane, WorkKind
from sursa_inbox.model.lanes.timers import Timer, Timers
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.scheduler.news import Candidate
from sursa_inbox.testing.entry import Entry, Item
from sursa_inbox.testing.events import START, stored

NEVER = datetime(3000, 1, 1, tzinfo=UTC)


class Table:
    """Unless it `keeps_time`, no timer falls due, and a retry is due at once."""

    def __init__(
        self,
        spec: Spec,
        source: Source,
        attempt: int,
        retries: int | None,
        *,
        is_replay: bool,
        keeps_time: bool,
    ) -> None:
        self.spec, self._source, self._retries, self._is_replay = spec, source, retries, is_replay
        self.keeps_time, self.now = keeps_time, START
        self.due: dict[str, Work] = {}  # by partition
        self._newly_due: dict[str, None] = {}
        self._later: list[tuple[datetime, str]] = []  # a heap of the times at which to look at a lane again
        self._newest: datetime | None = None  # of the events that have arrived
        self._untried = Attempts(total=attempt - 1, used=attempt - 1)
        self._entries: dict[tuple[str, str], Entry] = {}
        self._lanes: dict[str, Lane] = {}
        self._backlogs: dict[str, list[Entry]] = defaultdict(list)
        self._timers: dict[str, dict[Timer, Entry]] = defaultdict(dict)

    @property
    def next_due_at(self) -> datetime | None:
        return self._later[0][0] if self._later else None

    def take_newly_due(self) -> tuple[Work, ...]:
        while self._later and self._later[0][0] <= self.now:
            self._write(self._lanes[heappop(self._later)[1]])
        partitions, self._newly_due = self._newly_due, {}
        return tuple(self.due[each] for each in partitions if each in self.due)

    def receive(self, event: Event) -> Entry:
        if not self.keeps_time:
            self.now += timedelta.resolution  # which orders the arrivals
        row = stored(event, Source.FEED if event.sequence is None else self._source, self.now)
        if row.state in (State.TEST, State.UNREADABLE):
            return Entry(event, row, row.state.value)
        row = replace(row, received_at=self.now)
        self._newest = max(row.created_at, self._newest or row.created_at)
        lane = self._lanes.setdefault(row.partition, Lane(row.partition, self.spec.name))
        if known := self._entries.get(row.key):
            known.row = known.row.with_delivery(row)
            self._write(lane.with_sequence(known.row))
            return Entry(event, row, "duplicate")
        self._entries[row.key] = entry = Entry(event, row, rank=len(self._entries))
        if self.spec.watches(row.type):
            lane = self._set_and_cancel_timers(entry, lane)
        if self.spec.takes(row.type, row.partition):
            self._file(entry, lane.with_object_changed(self.now) if self.spec.mirrors else lane)
        else:
            entry.outcome = "unwanted"
        return entry

    def open(self, partition: str) -> Candidate | None:
        """Finishes what needs no call. The handle is the items that can run."""
        while partition in self.due:
            if items := self._next_items(partition):
                work = replace(self.due[partition], events=len(items))
                if items[0].entry.row.origin:  # a timer shares no call
                    return Candidate(work, items, 1)
                return Candidate(work, items, self._lanes[partition].batch_limit)
        return None

    def claim(self, items: Sequence[Item], size: int) -> Claim:
        """For one lane's items in a call of `size`."""
        first = items[0].entry.row
        lane, oldest = self._lanes[first.partition], self._oldest_waiting(first.partition)
        claim = Claim(self.spec, lane, "test", oldest)
        self._write(claim.taken(lane, first.id, items[0].attempts, None, size, self.now))
        return claim

    def withdraw(self, claim: Claim, items: Sequence[Item], *, called: bool) -> None:
        found = self._lanes[claim.read.partition]
        self._write(claim.withdrawn(found, items[0].entry.row.id, called=called, split=called))

    def record(
        self,
        claim: Claim,
        items: Sequence[Item],
        verdict: Verdict,
        error: BaseException | None,
        batch_limit: int | None,
    ) -> None:
        partition, done, setback = claim.read.partition, items[: verdict.done], None
        if verdict.setback and error is not None:
            entry, _, attempts = items[verdict.done]
            attempts = attempts_after(attempts, verdict.setback, self.spec, self.now, 0.5)
            entry.errors.append(error)
            entry.outcome = "retrying" if attempts.retry_at else "parked"
            is_tried_again = self._retries is None or len(entry.errors) <= self._retries
            retry_at = NEVER if not is_tried_again else attempts.retry_at if self.keeps_time else self.now
            setback = entry.row, replace(attempts, retry_at=attempts.retry_at and retry_at)
        successes = [Success(each.entry.row, each.order, Result(Outcome.DONE, self.now)) for each in done]
        lane = claim.recorded(self._lanes[partition], successes, setback, self.now, batch_limit=batch_limit)
        for item in done:
            # A mirror's call has read the object, which is all that its other waiting events ask for.
            for entry in list(self._backlogs[partition]) if self.spec.mirrors else [item.entry]:
                self._finish(entry, Outcome.DONE, item.order)
                entry.ran_at = self.now
        self._write(replace(lane, finished=()))  # the results are on their events already

    def _next_items(self, partition: str) -> list[Item]:
        """Each is decided as if those before it will succeed."""
        spec, items = self.spec, list[Item]()
        lane = ahead = self._lanes[partition]
        most = 1 if spec.mirrors else min(lane.batch_limit or spec.batch_size or 1, MOST_IN_A_BATCH)
        # Nothing expires here, so an event with a fixed date keeps its outcome as the test grows old.
        # `objects` do not change, so a mirror with `fields` has nothing to learn after its first call.
        unchanged = bool(spec.fields and lane.position and not self._is_replay)
        given = Circumstances(self.now, timedelta.max, synced_since_listing=unchanged)
        self._backlogs[partition] = oldest_first(self._backlogs[partition])
        plan = self._debounced(lane)
        lane = ahead = lane.amended(burst=plan.burst) if plan.burst else lane
        for entry in self._next_entries(partition, plan.wait):
            ending = plan.endings.get(entry.row.id)
            if items and entry.row.origin:
                break
            match decide(entry.row, ahead, spec, replace(given, ending=ending) if ending else given):
                case Run(order):
                    items.append(Item(entry, order, lane.attempts.get(entry.row.id, self._untried)))
                    if len(items) == most or entry.row.origin:
                        break
                    ahead = ahead.ran(entry.row, order, spec.late)
                case Finish(result) if not items:
                    if ending and result.outcome is Outcome.SUPERSEDED and not spec.mirrors:
                        lane = lane.superseded(entry.row, ending.by)
                    lane = ahead = lane.passed(entry.row.id).with_attempts(entry.row.id, None)
                    self._finish(
                        entry, result.outcome, Order.LATE if result.outcome is Outcome.LATE else None
                    )
                case Wait(block):
                    lane = lane.blocked(entry.row, block, self.now) if block and not items else lane
                    break
        else:
            lane = lane.with_block(plan.wait) if plan.wait and not items else lane
        self._write(lane)
        return items

    def _debounced(self, lane: Lane) -> debounce.Debounced:
        if not self.spec.debounces:
            return debounce.Debounced()
        rows = [entry.row for entry in self._backlogs[lane.partition]]
        plan = debounce.debounced(rows, lane, self.spec, lane.cancellers, self.now, timedelta.max)
        return replace(plan, wait=None) if self._is_replay else plan

    def _next_entries(self, partition: str, wait: Block | None) -> list[Entry]:
        events = [each for each in self._backlogs[partition] if not wait or each.row.id != wait.event]
        timers = self._timers[partition] if self.keeps_time else {}
        due = sorted((entry for timer, entry in timers.items() if self._is_free(timer)), key=_time_of)
        return list(merge(events, due, key=_time_of)) if due else events

    def _is_free(self, timer: Timer) -> bool:
        return timer.due <= self.now and self._held(timer).hold is None

    def _held(self, timer: Timer) -> Timer:
        deliveries = timer_rules.Deliveries(complete_through=self._newest)
        return timer_rules.held(timer, self.spec, deliveries, self.now) if timer.due <= self.now else timer

    def _set_and_cancel_timers(self, entry: Entry, lane: Lane) -> Lane:
        spec, row, timers = self.spec, entry.row, self._timers[lane.partition]
        states = timer_rules.set_by(row, spec, self.now, timedelta.max, only_ahead=self._is_replay)
        for name, state in states.items():
            run = row.with_timer(spec.name, name, state).timer_run(spec.name, name)
            timers[Timer.of(row, name, state)] = entry.timers[name] = Entry(entry.event, run)
        lane = timer_rules.with_canceller(lane, row, spec, self.now)
        for timer, waiting in list(timers.items()) if lane.cancellers else ():
            if timer_rules.canceller(timer, spec, lane.cancellers):
                self._finish(waiting, Outcome.CANCELLED, None)
                lane = lane.without_timers([timer.id])
        self._write(lane)
        return self._lanes[lane.partition]

    def _file(self, entry: Entry, lane: Lane) -> None:
        self._backlogs[lane.partition].append(entry)
        if self.spec.debounces and not self._is_replay:
            self._write(debounce.with_waiting(lane, entry.row, self.spec, self.now))
        else:
            self._write(lane.with_waiting(entry.row, self.now))

    def _finish(self, entry: Entry, outcome: Outcome, order: Order | None) -> None:
        entry.outcome, entry.order = outcome.value, order
        if timer := Timer.of_run(entry.row, self.spec.name):
            del self._timers[entry.row.partition][timer]
        else:
            self._backlogs[entry.row.partition].remove(entry)

    def _oldest_waiting(self, partition: str) -> datetime:
        return min(map(_time_of, self._backlogs[partition]), default=self.now)

    def _write(self, lane: Lane) -> None:
        partition, backlog = lane.partition, self._backlogs[lane.partition]
        if self.keeps_time and self.spec.timers:
            lane = replace(
                lane,
                timers=Timers(batch_wait=self.spec.batch_wait).with_timers(
                    map(self._held, self._timers[partition])
                ),
            )
        is_at_a_timer = lane.block or lane.lease_owner
        self._lanes[partition] = lane = lane if backlog or (lane.timers and is_at_a_timer) else lane.cleared()
        work = lane.work(self.now)
        if newest := lane.correction():
            winner = self._entries[partition, event_sort(newest)]
            row = winner.row.reopened(self.spec.name, CORRECTION + uuid4().hex[:8])
            self._file(Entry(winner.event.model_copy(update={"sequence": row.sequence}), row), lane)
        elif work and work[0] is not WorkKind.PARKED and work[1] <= self.now:
            self.due[partition] = Work(self.spec.name, partition, *work, events=max(len(backlog), 1))
            self._newly_due[partition] = None
        else:
            self.due.pop(partition, None)
            if work and self.now < work[1] < NEVER and not lane.lease_owner:
                heappush(self._later, (work[1], partition))


def _time_of(entry: Entry) -> datetime:
    return entry.row.created_at
