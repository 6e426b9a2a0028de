"""Carries out the scheduler's instructions at once, on a table in memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from random import Random

from sursa_inbox.consumers.calls import Reply
from sursa_inbox.consumers.verdicts import hold_until, next_batch_limit, splits, verdicts
from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.consumers.limits import fills_at, fits_in_batch
from sursa_inbox.model.lanes.claim import LEASE, Claim
from sursa_inbox.model.lanes.lane import UNTRIED
from sursa_inbox.model.messages import Received, WakeUp
from sursa_inbox.scheduler import instructions, news
from sursa_inbox.scheduler.scheduler import Scheduler
from sursa_inbox.testing.entry import Item
from sursa_inbox.testing.handler import Handler
from sursa_inbox.testing.table import Table

LONG = timedelta(days=365)  # for an invocation, and for a batch to fill if time is not kept
SWEEP_EVERY = timedelta(minutes=1)


@dataclass
class _Call:
    number: int
    lanes: list[tuple[Claim, list[Item]]]
    reply: Reply | None = None
    errors: Mapping[int, BaseException] = field(default_factory=dict)


class Executor:
    def __init__(self, table: Table, handler: Handler) -> None:
        self._table, self._handler, self._name = table, handler, table.spec.name
        self._random = Random(0)
        self._spec, self._state = table.spec, ConsumerState()
        if not table.keeps_time:  # there is no rate, and a batch waits for as long as events arrive
            wait = LONG.total_seconds() if table.spec.batch_size else 0
            self._spec = replace(table.spec, interval=None, batch_wait=wait)
        self._scheduler: Scheduler | None = None
        self._again_at: datetime | None = None  # the scheduler's own timer
        self._wake_at: datetime | None = None
        self._last_call_at: datetime | None = None

    # Without time

    def run_what_is_due(self) -> None:
        """A wake-up comes when a batch is full. One for each arrival would only be slower."""
        works, now = self._table.due.values(), self._table.now
        if fills_at(self._spec, works, now) == now or any(each.kind not in UNTRIED for each in works):
            self._wake()

    def run_the_rest(self) -> None:
        """Debounces end together, as if after a quiet time."""
        self._spec = replace(self._spec, batch_wait=0)
        self._table.now += LONG
        self._table.take_newly_due()
        self._wake()

    # With time

    def run_until(self, end: datetime) -> None:
        table = self._table
        while True:
            works = table.take_newly_due()
            if self._scheduler:
                self._tell(news.LanesFiled(works))
            elif works or (self._wake_at and self._wake_at <= table.now):
                self._wake()
            at = min(filter(None, (table.next_due_at, self._again_at, self._wake_at)), default=None)
            if at is None or at > end:
                return
            table.now = max(table.now, at)

    def _wake(self) -> None:
        now, self._wake_at = self._table.now, None
        self._scheduler = Scheduler(now, now + LONG, self._random)
        self._tell(news.MessagesCame((Received(WakeUp(self._name)),)), self._consumers())

    def _consumers(self) -> news.ConsumersRead:
        name = self._name
        return news.ConsumersRead(self._table.now, {name: self._spec}, {name: self._state}, frozenset({name}))

    def _tell(self, *first: news.News) -> None:
        scheduler, told, now = self._scheduler, list(first), self._table.now
        assert scheduler is not None
        while told:
            moment = scheduler.handle(told, now)
            told = [answer for each in moment.instructions for answer in self._carry_out(each)]
        self._again_at = moment.again_at
        if scheduler.is_done:
            self._scheduler = self._again_at = None
            self._wake_at = self._wake_at or (now + SWEEP_EVERY if self._table.due else None)

    def _carry_out(self, instruction: instructions.Instruction) -> Iterator[news.News]:
        now = self._table.now
        match instruction:
            case instructions.ListLanes():
                yield news.LanesListed(self._name, tuple(self._table.due.values()))
            case instructions.OpenLanes():
                yield self._opened(instruction.partitions)
            case instructions.Claim():
                yield from self._claim(instruction)
            case instructions.Start(call):
                if self._spec.interval:
                    yield news.Started(self._name, call.number, now)
                call.reply, call.errors = self._handler.call(
                    [item for _, items in call.lanes for item in items]
                )
                if self._table.keeps_time and (until := hold_until(call.reply, now)):
                    self._state = self._state.held(until)
                    yield self._consumers()
                yield news.Replied(self._name, call.number)
            case instructions.Record(call):
                self._record(call)
                yield self._opened(claim.read.partition for claim, _ in call.lanes)
                yield news.CallEnded(self._name, call.number)
            case instructions.TakeLease() | instructions.KeepLease():
                yield news.LeaseHeld(
                    self._name, None, now + LEASE, self._last_call_at, paced_until=now + LEASE
                )
            case instructions.Leave(release=release, wake_at=wake_at):
                self._last_call_at = release.last_call_at if release else self._last_call_at
                self._wake_at = wake_at
                yield news.Left(self._name)
            case instructions.Recheck(call):
                yield news.Rechecked(self._name, call.number, now)
            case instructions.Extend() | instructions.Attend():
                pass
            case _:
                raise NotImplementedError(instruction)

    def _opened(self, partitions: Iterable[str]) -> news.LanesReturned:
        found = {partition: self._table.open(partition) for partition in partitions}
        closed = (news.Closed(partition) for partition, lane in found.items() if lane is None)
        return news.LanesReturned(self._name, tuple(filter(None, found.values())), tuple(closed))

    def _claim(self, claim: instructions.Claim) -> Iterator[news.News]:
        parts, left_out, size, now = list[list[Item]](), [], 0, self._table.now
        for offered, places in claim.lanes:
            # With a rate, an event may have arrived since the lane was opened.
            lane = self._table.open(offered.work.partition) if self._spec.interval else offered
            items = list[Item]()
            for item in lane.handle[:places] if lane and lane.batch_limit == offered.batch_limit else ():
                if fits_in_batch(size, length := len(item.entry.row.body or b"")):
                    items.append(item)
                size += length
            if items:
                parts.append(items)
            else:
                left_out.append(offered.work.partition)
        count = sum(map(len, parts))
        call = _Call(claim.call, [(self._table.claim(items, count), items) for items in parts])
        yield self._opened(left_out)
        if not parts:
            yield news.CallEnded(self._name, claim.call, called=False)
            return
        yield news.Claimed(self._name, claim.call, call, call.lanes[0][0].read.partition, now, now + LEASE)

    def _record(self, call: _Call) -> None:
        if call.reply is None:
            for claim, items in call.lanes:
                self._table.withdraw(claim, items, called=False)
            return
        sizes, offset = [len(items) for _, items in call.lanes], 0
        is_split = splits(call.reply, sum(sizes))
        for (claim, items), verdict in zip(call.lanes, verdicts(call.reply, sizes), strict=True):
            if is_split:
                self._table.withdraw(claim, items, called=True)
            else:
                limit = self._spec.batch_size and next_batch_limit(call.reply, claim.read.batch_limit)
                self._table.record(claim, items, verdict, call.errors.get(offset + verdict.done), limit)
            offset += len(items)
