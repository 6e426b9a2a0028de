"""The sweeper's measure of unfinished work, for the alarms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, islice

from sursa_inbox import clock
from sursa_inbox.model.lane import WorkKind
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.pauses import resumed_at
from sursa_inbox.storage.work_index import Work, WorkIndex
from sursa_inbox.telemetry import Measure

MOST_READ = 1000  # of one consumer and kind. Past that they are a sample, which is enough to ring an alarm.


@dataclass(frozen=True)
class ConsumerBacklog:
    consumer: str
    age: timedelta  # of its oldest lane that is not parked
    parked: int


def consumer_backlogs(
    index: WorkIndex, heads: Iterable[Work], flags: ConsumerFlags
) -> Iterator[ConsumerBacklog]:
    """`heads` are in the index's order."""
    for consumer, own_heads in groupby(heads, key=lambda head: head.consumer):
        lanes = [
            lane
            for head in own_heads
            for lane in islice(index.list(consumer, head.kind, page=MOST_READ), MOST_READ)
        ]
        unparked = [lane.since for lane in lanes if lane.kind is not WorkKind.PARKED]
        age = _age(unparked)
        if resumed := resumed_at(flags, consumer):  # the time of a pause does not count
            age = min(age, _age([resumed]))
        yield ConsumerBacklog(consumer, age, len(lanes) - len(unparked))


def emit_metrics(measure: Measure, index: DueIndex, backlogs: list[ConsumerBacklog]) -> None:
    undispatched = _age(
        entry.since
        for category in (DueCategory.EVENTS, DueCategory.UNLOADED)
        for entry in islice(index.list(category), MOST_READ)
    )
    age = max([undispatched, *(each.age for each in backlogs)])
    measure(Sweeps=1, UnfinishedAge=age.total_seconds(), ParkedLanes=sum(each.parked for each in backlogs))


def _age(times: Iterable[datetime | None]) -> timedelta:
    known = list(filter(None, times))
    now = clock.now()
    return now - min([*known, now])
