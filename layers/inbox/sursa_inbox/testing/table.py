"""One consumer's events and lanes, in memory. Every change to a lane is one of the processor's own."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from uuid import uuid4

from sursa_inbox.consumers.verdicts import Verdict, attempts_after
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.order import Order, OrderKey, oldest_first
from sursa_inbox.model.events.stored_event import (
    CORRECTION,
    Outcome,
    Result,
    Source,
    State,
    StoredEvent,
    event_sort,
)
from sursa_inbox.model.lanes.claim import Claim, Success
from sursa_inbox.model.lanes.decision import Circumstances, Finish, Run, Wait, decide
from sursa_inbox.model.lanes.lane import MOST_IN_A_BATCH, Attempts, Lane, WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.scheduler.news import Candidate
from sursa_inbox.testing.events import stored

NEVER = datetime(3000, 1, 1, tzinfo=UTC)


@dataclass(eq=False)
class Entry:
    event: Event
    row: StoredEvent
    outcome: str = "waiting"
    order: Order | None = None
    errors: list[BaseException] = field(default_factory=list)
    rank: int = 0  # by arrival

    @property
    def order_key(self) -> OrderKey:
        return self.row.order_key


class Item(NamedTuple):
    """An event that can run."""

    entry: Entry
    order: Order
    attempts: Attempts


class Table:
    def __init__(self, spec: Spec, source: Source, attempt: int, retries: int, *, is_replay: bool) -> None:
        self.spec, self._source, self._retries, self._is_replay = spec, source, retries, is_replay
        self.now = datetime(2026, 1, 1, tzinfo=UTC)  # made up. It orders the arrivals.
        self.due: dict[str, Work] = {}  # by partition
        self._untried = Attempts(total=attempt - 1, used=attempt - 1)
        self._entries: dict[tuple[str, str], Entry] = {}
        self._lanes: dict[str, Lane] = {}
        self._backlogs: dict[str, list[Entry]] = defaultdict(list)

    def receive(self, event: Event) -> Entry:
        self.now += timedelta.resolution
        row = stored(event, Source.FEED if event.sequence is None else self._source)
        if row.state in (State.TEST, State.UNREADABLE):
            return Entry(event, row, row.state.value)
        row = replace(row, received_at=self.now)
        lane = self._lanes.setdefault(row.partition, Lane(row.partition, self.spec.name))
        if known := self._entries.get(row.key):
            known.row = known.row.with_delivery(row)
            self._write(lane.with_sequence(known.row))
            return Entry(event, row, "duplicate")
        self._entries[row.key] = entry = Entry(event, row, rank=len(self._entries))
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
                return Candidate(work, items, self._lanes[partition].batch_limit)
        return None

    def claim(self, items: Sequence[Item], size: int) -> Claim:
        """For one lane's items in a call of `size`."""
        first = items[0].entry.row
        lane, oldest = self._lanes[first.partition], self._oldest_waiting(first.partition)
        claim = Claim(self.spec, lane, "test", oldest)
        self._write(claim.taken(lane, first.id, items[0].attempts, None, size, self.now))
        return claim

    def withdraw(self, claim: Claim, items: Sequence[Item], *, split: bool) -> None:
        found = self._lanes[claim.read.partition]
        self._write(claim.withdrawn(found, items[0].entry.row.id, called=True, split=split))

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
            attempts = attempts_after(attempts, verdict.setback, self.spec, self.now, 0)
            entry.errors.append(error)
            entry.outcome = "retrying" if attempts.retry_at else "parked"
            retry_at = self.now if len(entry.errors) <= self._retries else NEVER
            setback = entry.row, replace(attempts, retry_at=attempts.retry_at and retry_at)
        successes = [Success(each.entry.row, each.order, Result(Outcome.DONE, self.now)) for each in done]
        lane = claim.recorded(self._lanes[partition], successes, setback, self.now, batch_limit=batch_limit)
        for item in done:
            # A mirror's call has read the object, which is all that its other waiting events ask for.
            for entry in list(self._backlogs[partition]) if self.spec.mirrors else [item.entry]:
                self._finish(entry, Outcome.DONE, item.order)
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
        for entry in list(self._backlogs[partition]):
            match decide(entry.row, ahead, spec, given):
                case Run(order):
                    items.append(Item(entry, order, lane.attempts.get(entry.row.id, self._untried)))
                    if len(items) == most:
                        break
                    ahead = ahead.ran(entry.row, order, spec.late)
                case Finish(result) if not items:
                    self._finish(
                        entry, result.outcome, Order.LATE if result.outcome is Outcome.LATE else None
                    )
                case Wait(block):
                    lane = lane.blocked(entry.row, block, self.now) if block and not items else lane
                    break
        self._write(lane)
        return items

    def _file(self, entry: Entry, lane: Lane) -> None:
        self._backlogs[lane.partition].append(entry)
        self._write(lane.with_waiting(entry.row, self.now))

    def _finish(self, entry: Entry, outcome: Outcome, order: Order | None) -> None:
        entry.outcome, entry.order = outcome.value, order
        self._backlogs[entry.row.partition].remove(entry)

    def _oldest_waiting(self, partition: str) -> datetime:
        return min(each.row.created_at for each in self._backlogs[partition])

    def _write(self, lane: Lane) -> None:
        partition, backlog = lane.partition, self._backlogs[lane.partition]
        self._lanes[partition] = lane = lane if backlog else lane.cleared()
        work = lane.work(self.now)
        if newest := lane.correction():
            winner = self._entries[partition, event_sort(newest)]
            row = winner.row.reopened(self.spec.name, CORRECTION + uuid4().hex[:8])
            self._file(Entry(winner.event.model_copy(update={"sequence": row.sequence}), row), lane)
        elif work and work[0] is not WorkKind.PARKED and work[1] <= self.now:
            self.due[partition] = Work(self.spec.name, partition, *work, events=len(backlog))
        else:
            self.due.pop(partition, None)
