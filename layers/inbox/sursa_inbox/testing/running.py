"""Running a consumer on rows and lanes in memory, with the processor's decisions and none of its waits."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import uuid4

from sursa_inbox.consumers.batch import Batch
from sursa_inbox.consumers.calls import GaveUp, Later
from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.consumers.context import Context
from sursa_inbox.consumers.failures import handler_reply
from sursa_inbox.consumers.registry import Attempt
from sursa_inbox.errors import InboxError
from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.order import Order, OrderKey, oldest_first
from sursa_inbox.model.events.stored_event import CORRECTION, Outcome, Source, State, StoredEvent, event_sort
from sursa_inbox.model.lanes import retry
from sursa_inbox.model.lanes.decision import Circumstances, Finish, Run, decide, idempotency_key
from sursa_inbox.model.lanes.lane import MOST_IN_A_BATCH, Lane
from sursa_inbox.model.mirrors.copy import with_fields
from sursa_inbox.testing.events import stored


@dataclass(frozen=True)
class Ran:
    """What became of one event: `done`, `late` (skipped as such), `duplicate`, or `unwanted` by any mask.

    After a failure it may be `retrying` or `parked`, and its object's later events are then `waiting`.
    Sursa's test event is `test`, and one that is dated over 5 minutes ahead is `unreadable`. Neither runs.
    """

    event: Event
    outcome: str
    order: Order | None = None
    errors: tuple[BaseException, ...] = ()  # of each try that failed, or asked for a wait


def run(
    consumer: Consumer,
    events: Iterable[Event],
    *,
    source: str = "delivery",
    attempt: int = 1,
    replay: str | None = None,
    objects: Mapping[str, dict[str, Any]] | None = None,
    retries: int | None = None,
) -> list[Ran]:
    """Hand over the events as if they arrived in this order, by the inbox's rules on duplicates and lateness.

    An event without a `sequence` is like one from the feed: a later copy with one may correct a tie.
    `objects` are the current states by id, for a `Mirror` or `context.current()`; any other id is gone.
    What a handler raises, `RetryLater` and `GiveUp` too, is raised here, unless `retries` is given:
    then each event that fails is tried again at once, up to that many times.
    A batch runs when it is full, or after the last event.
    """
    if retries is not None and (type(retries) is not int or retries < 0):
        raise InboxError(
            f"retries is {retries!r}. Give the most times that an event is tried again, such as 1."
        )
    inbox, entries = _Inbox(consumer, Source(source), attempt, replay, objects, retries), []
    for event in events:
        entries.append(inbox.receive(event))
        inbox.drain(least=consumer.spec.batch_size or 1)
    inbox.drain(least=1)
    return [Ran(each.event, each.outcome, each.order, tuple(each.errors)) for each in entries]


@dataclass(eq=False)
class _Entry:
    event: Event
    row: StoredEvent
    outcome: str = "waiting"
    order: Order | None = None
    errors: list[BaseException] = field(default_factory=list)
    failures: int = 0
    rank: int = 0  # by arrival

    @property
    def order_key(self) -> OrderKey:
        return self.row.order_key


_Items = list[tuple[_Entry, Order]]


class _Inbox:
    def __init__(
        self,
        consumer: Consumer,
        source: Source,
        attempt: int,
        replay: str | None,
        objects: Mapping[str, dict[str, Any]] | None,
        retries: int | None,
    ) -> None:
        self.consumer, self.source, self.attempt = consumer, source, attempt
        self.replay, self.objects, self.retries = replay, objects, retries
        self.spec = consumer.spec
        self.entries: dict[tuple[str, str], _Entry] = {}
        self.lanes: dict[str, Lane] = {}
        self.backlogs: dict[str, list[_Entry]] = defaultdict(list)

    def receive(self, event: Event) -> _Entry:
        row = stored(event, Source.FEED if event.sequence is None else self.source)
        if row.state in (State.TEST, State.UNREADABLE):
            return _Entry(event, row, row.state.value)
        lane = self.lanes.setdefault(row.partition, Lane(row.partition, self.spec.name))
        if known := self.entries.get(row.key):
            known.row = known.row.with_delivery(row)
            self.lanes[row.partition] = lane.with_sequence(known.row)
            self._correct_tie(row.partition)
            return _Entry(event, row, "duplicate")
        self.entries[row.key] = entry = _Entry(event, row, rank=len(self.entries))
        if not self.spec.takes(row.type, row.partition):
            entry.outcome = "unwanted"
            return entry
        backlog = self.backlogs[row.partition] = oldest_first([*self.backlogs[row.partition], entry])
        if self.spec.mirrors:  # the change may have fixed what it failed on
            backlog[0].outcome = "waiting"
        return entry

    def drain(self, least: int) -> None:
        """Make calls for as long as that many events are ready."""
        if sum(map(len, self.backlogs.values())) < least:
            return  # or each arrival would decide the whole batch again
        while len(items := list(self._ready())) >= least:
            self._call(self._within_limits(items))

    def _ready(self) -> Iterator[tuple[_Entry, Order]]:
        """Each lane's next events, decided as if those before them will succeed."""
        for partition, backlog in list(self.backlogs.items()):
            lane = self.lanes[partition]
            for entry in backlog[: 1 if self.spec.mirrors else MOST_IN_A_BATCH]:
                if entry.outcome != "waiting":
                    break
                # Nothing expires here, so an event with a fixed date keeps its outcome as the test grows old.
                # `objects` do not change, so a mirror with `fields` has nothing to learn after its first call.
                unchanged = bool(self.spec.fields and lane.position and not self.replay)
                given = Circumstances(entry.row.received_at, timedelta.max, synced_since_listing=unchanged)
                match decide(entry.row, lane, self.spec, given):
                    case Run(order):
                        yield entry, order
                        lane = lane.ran(entry.row, order, self.spec.late)
                    case Finish(result) if entry is backlog[0]:
                        self._finish(
                            entry, result.outcome, Order.LATE if result.outcome is Outcome.LATE else None
                        )

    def _within_limits(self, items: _Items) -> _Items:
        size = 0
        for place, (entry, _) in enumerate(items):
            size += len(entry.row.body or b"")
            if place == (self.spec.batch_size or 1) or (place and size > LARGEST_BATCH_BYTES):
                return items[:place]
        return items

    def _call(self, items: _Items) -> None:
        batch = Batch((entry.event, self._context(entry, order)) for entry, order in items)
        try:
            if self.spec.batch_size:
                self.consumer.handle_batch(batch)
            else:
                self.consumer.handle(*batch[0])
        except (Exception, SystemExit) as error:
            if len(batch) == 1:
                self._report(batch, {0: error})
            if self.retries is None:
                raise
            if len(batch) == 1 or isinstance(handler_reply(error), Later):
                self._record(items, dict.fromkeys(range(len(items)), error))
            else:
                self._split(items)
        else:
            self._report(batch, batch.failures)
            self._record(items, batch.failures)

    def _split(self, items: _Items) -> None:
        first, second = items[: len(items) // 2], items[len(items) // 2 :]
        self._call(first)
        stopped = {entry.row.partition for entry, _ in first if entry.outcome != Outcome.DONE}
        if rest := [item for item in second if item[0].row.partition not in stopped]:
            self._call(rest)

    def _report(self, batch: Batch, errors: Mapping[int, BaseException]) -> None:
        for place, error in sorted(errors.items()):
            if self.consumer.failure_hook and not isinstance(reply := handler_reply(error), Later):
                Attempt(reply, self.consumer, ((error, *batch[place]),)).report()

    def _record(self, items: _Items, errors: Mapping[int, BaseException]) -> None:
        stopped = set()
        for place, (entry, order) in enumerate(items):
            if (partition := entry.row.partition) in stopped:
                continue
            if place in errors:
                stopped.add(partition)
                self._fail(entry, errors[place])
                continue
            self.lanes[partition] = self.lanes[partition].ran(entry.row, order, self.spec.late)
            # A mirror's call has read the object, which is all that its other waiting events ask for.
            for each in list(self.backlogs[partition]) if self.spec.mirrors else [entry]:
                self._finish(each, Outcome.DONE, order)

    def _fail(self, entry: _Entry, error: BaseException) -> None:
        entry.errors.append(error)
        if not isinstance(reply := handler_reply(error), Later):
            entry.failures += 1
            used, now = self.attempt - 1 + entry.failures, entry.row.received_at
            if isinstance(reply, GaveUp) or not retry.after_failure(used, self.spec.retry_for, now, 0):
                entry.outcome = "parked"
                return
        if len(entry.errors) > (self.retries or 0):
            entry.outcome = "retrying"

    def _finish(self, entry: _Entry, outcome: Outcome, order: Order | None) -> None:
        entry.outcome, entry.order, partition = outcome.value, order, entry.row.partition
        self.backlogs[partition].remove(entry)
        if not self.backlogs[partition]:
            del self.backlogs[partition]
            self._correct_tie(partition)

    def _correct_tie(self, partition: str) -> None:
        if partition not in self.backlogs and (newest := self.lanes[partition].correction()):
            winner = self.entries[partition, event_sort(newest)]
            row = winner.row.reopened(self.spec.name, CORRECTION + uuid4().hex[:8])
            event = winner.event.model_copy(update={"sequence": row.sequence})
            self.backlogs[partition].append(_Entry(event, row))

    def _context(self, entry: _Entry, order: Order) -> Context:
        row = entry.row
        keyed = replace(row, reruns={self.spec.name: self.replay} | row.reruns) if self.replay else row
        return Context(
            order=order,
            source=self.source,
            attempt=self.attempt + entry.failures,
            replay=self.replay,
            idempotency_key=idempotency_key(keyed, self.spec),
            body=row.body or b"",
            _read=partial(_current, self.objects, entry.event, self.spec.fields),
        )


def _current(
    objects: Mapping[str, dict[str, Any]] | None, event: Event, fields: tuple[str, ...] | None
) -> dict[str, Any] | None:
    if objects is None or event.object is None:
        raise InboxError(
            'To read current state, give the event an object and `run` the states: objects={"c1": {...}}.'
        )
    state = objects.get(event.object.id)
    return state if state is None or fields is None else with_fields({"id": event.object.id} | state, fields)
