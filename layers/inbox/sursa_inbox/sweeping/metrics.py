"""The sweeper's measure of unfinished work, for the alarms."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby, islice

from sursa_inbox import clock
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.limits import batch_due_at, next_call_at
from sursa_inbox.model.consumers.pace import is_behind_on, is_running_late
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.lane import UNTRIED, Lane, WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.deployments import deployment_in
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.storage.pauses import resumed_at
from sursa_inbox.storage.recent_calls import RecentCalls
from sursa_inbox.storage.schedules import schedule_of
from sursa_inbox.storage.table import Table
from sursa_inbox.storage.work_index import WorkIndex
from sursa_inbox.telemetry import Measure, logger

LONG_LANES_READ = 20
MOST_READ = 1000  # of one consumer and kind. Past that they are a sample, which is enough to ring an alarm.


@dataclass(frozen=True)
class ConsumerBacklog:
    consumer: str
    label: str
    age: timedelta  # of its oldest lane that is not parked, less the waits that the consumer has asked for
    parked: int
    behind_on: int = 0  # objects, if untried work has been due for a while


@dataclass(frozen=True)
class Backlogs:
    index: WorkIndex
    lanes: Lanes
    table: Table

    def read(self, heads: Iterable[Work], flags: ConsumerFlags) -> Iterator[ConsumerBacklog]:
        """`heads` are in the index's order."""
        for consumer, own_heads in groupby(heads, key=lambda head: head.consumer):
            deployment = deployment_in(flags) or Deployment()
            lanes = [
                lane
                for head in own_heads
                for lane in islice(self.index.list(consumer, head.kind, page=MOST_READ), MOST_READ)
            ]
            unparked = [lane for lane in lanes if lane.kind is not WorkKind.PARKED]
            spec = deployment.specs.get(consumer)
            if spec and (spec.interval or spec.batch_wait) and not state_in(flags, consumer).breaker_open:
                age = _age(self._behind_since(spec, unparked))
            else:
                age = _age(lane.since for lane in unparked)
            if resumed := resumed_at(flags, consumer):  # the time of a pause does not count
                age = min(age, _age([resumed]))
            is_behind = (
                spec is not None
                and state_in(flags, consumer).allows_call(clock.now())
                and self._is_behind(spec, unparked)
            )
            yield ConsumerBacklog(
                consumer,
                deployment.label(consumer),
                age,
                len(lanes) - len(unparked),
                len(unparked) * is_behind,
            )

    def _is_behind(self, spec: Spec, lanes: list[Work]) -> bool:
        now = clock.now()
        if is_behind_on(lanes, spec, now):
            return True
        long = [each.partition for each in lanes if each.kind is WorkKind.RETRY and each.events > 1]
        return any(
            is_running_late(lane, now) for lane in self.lanes.of_consumer(spec.name, long[:LONG_LANES_READ])
        )

    def _behind_since(self, spec: Spec, lanes: list[Work]) -> Iterator[datetime | None]:
        """A lane that waits its turn is behind only once a call is due. One that fails is, from its failure."""
        schedule = schedule_of(self.table, spec.name).read() if spec.interval else None
        call_at = next_call_at(spec, schedule, clock.now()) if schedule else None
        untried = [lane for lane in lanes if lane.kind in UNTRIED]
        batch_at = batch_due_at(spec, untried)
        yield from (_latest(lane.since, call_at, batch_at) for lane in untried)
        yield from (_latest(lane.since, call_at) for lane in lanes if lane.kind is WorkKind.TIMER)
        # A command keeps the time from which its lane has had work, but is due from when it was left.
        yield from (_latest(lane.since, lane.due) for lane in lanes if lane.kind is WorkKind.COMMAND)
        tried = {lane.partition: lane.since for lane in lanes if lane.kind is WorkKind.RETRY}
        for lane in self.lanes.of_consumer(spec.name, list(tried)):
            since = tried[lane.partition]
            if any(each.total > len(each.failures) for each in lane.attempts.values()):
                yield since  # it has failed more often than a lane remembers
                continue
            filled_at = since and since + timedelta(seconds=spec.batch_wait)
            is_being_split = lane.batch_limit and not lane.block  # which ends in a success or a failure
            yield _first_setback(lane) or _latest(filled_at, call_at if is_being_split else None)


def _first_setback(lane: Lane) -> datetime | None:
    """Its first failure or `RetryLater`. A call that is running is stored as a failure, and so counts."""
    failures = (each.failures[0].at for each in lane.attempts.values() if each.failures)
    waits = (each.put_off_at for each in lane.attempts.values() if each.put_off_at)
    return min((*failures, *waits), default=None)


def _latest(*times: datetime | None) -> datetime | None:
    return max(filter(None, times), default=None)


def emit_metrics(measure: Measure, index: DueIndex, backlogs: list[ConsumerBacklog], *, whole: bool) -> None:
    """Only a sweep that is `whole` so far counts, so that a part that keeps failing rings the alarm."""
    undispatched = _age(
        entry.since
        for category in (DueCategory.EVENTS, DueCategory.UNLOADED)
        for entry in islice(index.list(category), MOST_READ)
    )
    age = max([undispatched, *(each.age for each in backlogs)])
    measure(
        Sweeps=whole, UnfinishedAge=age.total_seconds(), ParkedLanes=sum(each.parked for each in backlogs)
    )


def log_limits(calls: RecentCalls, backlogs: list[ConsumerBacklog], flags: ConsumerFlags) -> None:
    """For the dashboard. It reads nothing unless a consumer is behind."""
    if not (behind := [each for each in backlogs if each.behind_on]):
        return
    paces, specs = calls.read(), (deployment_in(flags) or Deployment()).specs
    for each in behind:
        limit = paces.of(each.consumer).limit(specs[each.consumer], each.behind_on)
        logger.info("consumer_behind", consumer=each.label, limited_by=limit, objects=each.behind_on)


def _age(times: Iterable[datetime | None]) -> timedelta:
    known = list(filter(None, times))
    now = clock.now()
    return now - min([*known, now])
