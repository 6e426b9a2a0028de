"""Carries out the scheduler's instructions at once, on a table in memory."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import timedelta
from random import Random

from sursa_inbox.consumers.calls import Reply
from sursa_inbox.consumers.verdicts import next_batch_limit, splits, verdicts
from sursa_inbox.model.consumers.limits import fills_at, fits_in_batch
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.claim import LEASE, Claim
from sursa_inbox.model.lanes.lane import UNTRIED
from sursa_inbox.model.messages import Received, WakeUp
from sursa_inbox.scheduler import instructions, news
from sursa_inbox.scheduler.scheduler import Scheduler
from sursa_inbox.testing.handler import Handler
from sursa_inbox.testing.table import Item, Table

LONG = timedelta(days=1)  # the table's clock never gets that far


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
        # A test has no rate, and its batches wait for as long as events arrive.
        wait = LONG.total_seconds() if table.spec.batch_size else 0
        self._spec = replace(table.spec, interval=None, batch_wait=wait)

    def run_what_is_due(self) -> None:
        """A wake-up comes when a batch is full. One for each arrival would only be slower."""
        works, now = self._table.due.values(), self._table.now
        if fills_at(self._spec, works, now) == now or any(each.kind not in UNTRIED for each in works):
            self._invoke(self._spec)

    def run_the_rest(self) -> None:
        self._invoke(replace(self._spec, batch_wait=0))

    def _invoke(self, spec: Spec) -> None:
        table = self._table
        scheduler = Scheduler(table.now, table.now + LONG, self._random)
        told: list[news.News] = [
            news.MessagesCame((Received(WakeUp(self._name)),)),
            news.ConsumersRead(table.now, {self._name: spec}, loaded=frozenset({self._name})),
        ]
        while told:
            asked = scheduler.handle(told, table.now).instructions
            told = [answer for each in asked for answer in self._carry_out(each)]
        assert scheduler.is_done, "With an answer to everything at once, the scheduler needs no timer."

    def _carry_out(self, instruction: instructions.Instruction) -> Iterator[news.News]:
        match instruction:
            case instructions.ListLanes():
                yield news.LanesListed(self._name, tuple(self._table.due.values()))
            case instructions.OpenLanes():
                yield self._opened(instruction.partitions)
            case instructions.Claim():
                yield from self._claim(instruction)
            case instructions.Start(call):
                call.reply, call.errors = self._handler.call(
                    [item for _, items in call.lanes for item in items]
                )
                yield news.Replied(self._name, call.number)
            case instructions.Record(call):
                self._record(call)
                yield self._opened(claim.read.partition for claim, _ in call.lanes)
                yield news.CallEnded(self._name, call.number)
            case instructions.TakeLease():
                yield news.LeaseHeld(self._name, None, self._table.now + LEASE)
            case instructions.Leave():
                yield news.Left(self._name)
            case _:
                raise NotImplementedError(instruction)

    def _opened(self, partitions: Iterable[str]) -> news.LanesReturned:
        found = {partition: self._table.open(partition) for partition in partitions}
        closed = (news.Closed(partition) for partition, lane in found.items() if lane is None)
        return news.LanesReturned(self._name, tuple(filter(None, found.values())), tuple(closed))

    def _claim(self, claim: instructions.Claim) -> Iterator[news.News]:
        parts, left_out, size, now = list[list[Item]](), [], 0, self._table.now
        for lane, places in claim.lanes:
            items = list[Item]()
            for item in lane.handle[:places]:
                if fits_in_batch(size, length := len(item.entry.row.body or b"")):
                    items.append(item)
                size += length
            if items:
                parts.append(items)
            else:
                left_out.append(lane)
        count = sum(map(len, parts))
        call = _Call(claim.call, [(self._table.claim(items, count), items) for items in parts])
        yield news.LanesReturned(self._name, tuple(left_out))
        yield news.Claimed(self._name, claim.call, call, call.lanes[0][0].read.partition, now, now + LEASE)

    def _record(self, call: _Call) -> None:
        assert call.reply is not None
        sizes, offset = [len(items) for _, items in call.lanes], 0
        is_split = splits(call.reply, sum(sizes))
        for (claim, items), verdict in zip(call.lanes, verdicts(call.reply, sizes), strict=True):
            if is_split:
                self._table.withdraw(claim, items, split=True)
            else:
                limit = self._spec.batch_size and next_batch_limit(call.reply, claim.read.batch_limit)
                self._table.record(claim, items, verdict, call.errors.get(offset + verdict.done), limit)
            offset += len(items)
