"""An object's new events, oldest first: each is read, offered to the consumers that take it, and filed.

For a consumer that has no result by then, the event waits on its lane.
There is no transaction. A crash between any two writes is safe because of their order:
- a lane knows of an event before that event is left waiting for it;
- a result is on the lane, with the position, before it is on the event.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import cached_property, partial

from sursa_inbox import clock, threads
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.object_facts import ObjectFacts
from sursa_inbox.model.events.order import Order, advance, oldest_first
from sursa_inbox.model.events.stored_event import (
    UNLOADED,
    Outcome,
    Result,
    Source,
    State,
    StoredEvent,
    event_sort,
)
from sursa_inbox.model.lanes import debounce
from sursa_inbox.model.lanes.decision import Circumstances, Run
from sursa_inbox.model.lanes.lane import Lane, WorkKind
from sursa_inbox.model.lanes.replay import is_event
from sursa_inbox.model.lanes.work import Work, work_of
from sursa_inbox.model.mirrors.sync_request import request_of
from sursa_inbox.processing import outcomes, unloaded
from sursa_inbox.processing.invocation import Consumers, Invocation, Row
from sursa_inbox.processing.listing import first_portion, new_events
from sursa_inbox.processing.offer import Offer
from sursa_inbox.processing.share import Share
from sursa_inbox.processing.step import Step
from sursa_inbox.processing.step_log import without_steps
from sursa_inbox.processing.timers import LaneTimers
from sursa_inbox.scheduler.news import Candidate, EventRead, LanesFiled, News, ObjectDone
from sursa_inbox.scheduler.tuning import HELD_BACK_AT_MOST
from sursa_inbox.side_by_side import side_by_side
from sursa_inbox.storage.table import ConditionFailed, Key
from sursa_inbox.telemetry import logger

SET_AHEAD = timedelta(seconds=2)  # or a timer would count as overdue when it is set
MOST_LANES_BY_KEY = 3  # of an object. A read by key is charged for each lane, and a query for all together.


def read_objects(invocation: Invocation, objects: Sequence[tuple[str, datetime | None]]) -> Sequence[News]:
    """The lanes are read after the listing, so they show whatever another pass has done to events not listed."""
    passes = [ObjectPass(invocation, partition, release_before) for partition, release_before in objects]
    names = list(invocation.processes.catalog().specs)
    together = len(passes) > 1 and len(names) <= MOST_LANES_BY_KEY
    side_by_side(lambda each: each.list(with_lanes=not together), passes)
    listed, rows = [each for each in passes if each.is_listed], dict[str, Row]()
    with invocation.surviving_errors():
        if together:
            found = invocation.inbox.lanes.named_with_facts(
                [each.partition for each in listed], [*names, UNLOADED]
            )
            for each in listed:
                each.know(*found[each.partition], only=names)
        keys = [key for each in listed if (key := each.next_key)]
        rows = {key[0]: row for key, row in zip(keys, invocation.read_rows(keys), strict=True)}
    return [news for each in passes for news in each.begin(rows.get(each.partition))]


@dataclass
class _Current:
    """The event that has been read, and not filed yet."""

    event: StoredEvent
    consumers: Consumers
    recipients: list[str]
    results: dict[str, Result] = field(default_factory=dict)
    offers: dict[str, Offer] = field(default_factory=dict)


class ObjectPass:
    def __init__(self, invocation: Invocation, partition: str, release_before: datetime | None) -> None:
        self._invocation, self._inbox = invocation, invocation.inbox
        self.partition, self._release_before = partition, release_before
        self._listed_at = clock.now()  # no later than its listing began
        self._listed_after: datetime | None = None  # the `offered_again_at` that was read before the listing
        self.is_listed = self._knows_lanes = self._has_unlisted = False
        self._ids: deque[str] = deque()
        self._current: _Current | None = None
        self._lanes: dict[str, Lane] = {}
        self._only: set[str] | None = None  # the consumers whose lanes were read, if not all
        self._facts = ObjectFacts()
        self._synced: set[str] = set()  # the mirrors that have read the object since it was listed
        self._unreported: set[str] = set()  # the lanes that have changed
        self._reported: dict[str, datetime] = {}  # the due time with which each was last reported

    @property
    def next_key(self) -> Key | None:
        return (self.partition, event_sort(self._ids[0])) if self._ids else None

    def list(self, *, with_lanes: bool) -> None:
        with self._invocation.surviving_errors(self.partition):
            self._list(with_lanes=with_lanes)

    def _list(self, *, with_lanes: bool) -> None:
        listing = first_portion(new_events(self._inbox.events, self.partition, self._release_before))
        self._ids = deque(entry.order_key.id for entry in listing.entries)
        self._has_unlisted = listing.rest_from is not None
        self._synced.clear()
        if with_lanes:
            self.know(*self._inbox.lanes.with_facts(self.partition))
        self.is_listed = True

    def know(self, lanes: dict[str, Lane], facts: ObjectFacts, only: Sequence[str] | None = None) -> None:
        self._lanes, self._facts, self._knows_lanes = lanes, facts, True
        self._only = None if only is None else set(only)

    def begin(self, row: Row | None) -> Sequence[News]:
        """`row` is that of the first event."""
        with self._invocation.surviving_errors(self.partition):
            if self._knows_lanes:
                return self._go_on(row) if self._ids else self._end(again=not self._offer_kept_events(None))
        return self._end(again=False)

    def file(self, ended: Sequence[str], *, go_on: bool) -> Sequence[News]:
        """`ended` are the consumers whose calls on the event have ended."""
        current, self._current = self._current, None
        assert current is not None
        for name in ended:
            if not (share := current.offers[name].share).failed:
                self._lanes[name] = share.lane
                self._unreported.add(name)
                current.results |= {name: share.results[0]} if share.results else {}
                self._synced.update([name] if share.results and share.called else [])
        with self._invocation.surviving_errors(self.partition):
            if not self._file(current) or (self._ids and not go_on):
                return self._end(again=True)
            return self._go_on(None)
        return self._end(again=False)

    def _go_on(self, row: Row | None) -> Sequence[News]:
        if (key := self.next_key) is None:
            return self._end(again=self._has_unlisted)
        # Kept events that another pass has made new again are on no lane, so only a later listing shows them.
        kept = self._lane(UNLOADED)
        if kept.offered_again_at != self._listed_after and unloaded.may_have_offered_since(
            kept, self._listed_at
        ):
            self._listed_at, self._listed_after = clock.now(), kept.offered_again_at
            self._list(with_lanes=True)
            return self._go_on(None)
        row = row or next(self._invocation.read_rows([key]))
        if self._only is not None and not self._only.issuperset(row.consumers.deployment.specs):
            self.know(*self._inbox.lanes.with_facts(self.partition))
            return self._go_on(None)
        self._ids.popleft()
        if (current := self._examine(row)) is None:
            return self._end(again=True)
        self._current = current
        offers = tuple(_candidate(name, offer) for name, offer in current.offers.items())
        return [
            *self._new_work(),
            EventRead(
                self.partition, self, offers, bool(self._ids) or self._has_unlisted, _needed_by(current)
            ),
        ]

    def _end(self, *, again: bool) -> Sequence[News]:
        works = tuple(self._unreported_work())
        return [*([LanesFiled(works)] if works else []), ObjectDone(self.partition, again)]

    def _new_work(self) -> Sequence[News]:
        """So that handling does not wait for a long listing to be filed."""
        works = [work for work in self._unreported_work() if self._reported.get(work.consumer) != work.due]
        self._reported |= {work.consumer: work.due for work in works}
        self._unreported -= {work.consumer for work in works}
        return [LanesFiled(tuple(works))] if works else []

    def _unreported_work(self) -> Sequence[Work]:
        now = clock.now()
        return [work for name in sorted(self._unreported) if (work := work_of(self._lanes[name], now))]

    def _offer_kept_events(self, deployment: Deployment | None) -> bool:
        """False if it has made events new again, which must then be listed."""
        lane = self._lane(UNLOADED)
        if lane.backlog is None:
            return True
        if not unloaded.is_outdated(lane, deployment or self._invocation.read_flags().deployment):
            return True
        unloaded.offer_again(self._inbox, lane)
        return False

    def _examine(self, row: Row) -> _Current | None:
        """None if something else has changed the object, so that it must be read again."""
        event, consumers, deployment = row.event, row.consumers, row.consumers.deployment
        if not self._offer_kept_events(deployment) or event is None or event.state is not State.NEW:
            return None
        if self._facts.erases(event, self._inbox.retention):
            self._inbox.events.erase(event)
            return None
        current = _Current(event, consumers, deployment.recipients(event))
        with_body = threads.once(partial(self._inbox.events.with_body, event))
        for spec in (deployment.specs[name] for name in current.recipients if name in deployment.specs):
            name, now = spec.name, clock.now()
            self._start_after_history(spec, event, deployment.since[name])
            lane = self._lane(name)
            is_free = (
                lane.is_idle(now) and name in consumers.loaded and consumers.states[name].allows_call(now)
            )
            if not is_free or spec.has_limits or event.source is Source.SYNC or debounce.rule_of(event, spec):
                continue
            given = Circumstances(now, self._inbox.retention, synced_since_listing=name in self._synced)
            with self._invocation.surviving_errors(self.partition, spec.label):
                stepped = Step(self._inbox.lanes, spec, lane, event, given, event.created_at).take()
                if isinstance(stepped, Run):
                    share = Share(
                        self._invocation, spec, lane, consumers.flags, row.read_at, event.created_at
                    )
                    current.offers[name] = Offer(share, event, stepped.order, with_body)
                    continue
                self._lanes[name] = stepped.lane
                self._unreported.add(name)
                if stepped.result:
                    current.results[name] = without_steps(
                        self._inbox, consumers.flags, lane, event.id, stepped.result
                    )
        return current

    def _file(self, current: _Current) -> bool:
        """False if the event has changed. The results are on the lanes, so nothing runs again."""
        event, deployment = current.event, current.consumers.deployment
        watchers, timed = _watchers(current), event
        for spec in watchers:
            timers = LaneTimers(self._invocation, current.consumers, self._lane(spec.name))
            timed, self._lanes[spec.name] = timers.file(timed), timers.lane
            self._unreported.add(spec.name)
        for name, lane in self._lanes.copy().items():
            if _with_sequence(event, lane) != lane:
                self._change(name, partial(_with_sequence, event))
        waiting = {name for name in current.recipients if name not in current.results}
        side_by_side(
            lambda name: self._change(name, partial(_left_waiting, event, deployment)), sorted(waiting)
        )
        offered = event.offered or not deployment.unknown
        if not offered:
            self._lanes[UNLOADED] = unloaded.keep(self._inbox, self._lane(UNLOADED), event, deployment)
            waiting.add(UNLOADED)
        try:
            filed = self._inbox.events.save(
                event, timed.dispatched(current.results, frozenset(waiting), offered=offered)
            )
        except ConditionFailed:
            return False
        if filed.state is State.CLOSED and not (filed.results or event.offered or watchers):
            logger.info("event_unwanted", extra=outcomes.about(event))
        return True

    def _start_after_history(self, spec: Spec, event: StoredEvent, since: datetime) -> None:
        """A consumer that copies state must not be set back by an old event, because it missed a newer one."""
        lane = self._lane(spec.name)
        if spec.late != "skip" or lane.position or lane.backlog or event.created_at > since:
            return
        missed = (
            each
            for each in self._history
            if spec.takes(each.type, each.partition)
            and not each.awaits(spec.name)
            and spec.name not in each.results
        )
        if (newest := next(missed, None)) and newest.created_at > event.created_at:
            position = advance(None, newest.order_key, Order.NEXT)
            self._change(spec.name, lambda found: replace(found, position=found.position or position))

    @cached_property
    def _history(self) -> Sequence[StoredEvent]:
        """Newest first."""
        stored = self._inbox.history.of_object(self.partition)
        return oldest_first(replace(each, body=None) for each in stored if is_event(each))[::-1]

    def _lane(self, name: str) -> Lane:
        return self._lanes.get(name) or Lane(self.partition, name)

    def _change(self, name: str, step: Callable[[Lane], Lane]) -> None:
        self._lanes[name] = self._inbox.lanes.change(self._lane(name), step)
        self._unreported.add(name)


def _watchers(current: _Current) -> list[Spec]:
    """The consumers in which it sets a timer or cancels something."""
    specs = () if current.event.offered else current.consumers.deployment.specs.values()
    return [spec for spec in specs if spec.watches(current.event.type)]


def _needed_by(current: _Current) -> datetime | None:
    """So that one consumer's slow call holds back no other's limited call, debounce or timer."""
    event, specs, times = current.event, current.consumers.deployment.specs, list[datetime]()
    for spec in (specs[name] for name in current.recipients if name in specs):
        if rule := debounce.rule_of(event, spec):
            times.append(event.received_at + rule.quiet)
        elif (spec.has_limits or spec.debounces) and spec.name not in current.offers:
            times.append(event.received_at + timedelta(seconds=spec.batch_wait))
    times += (
        event.created_at + rule.wait - SET_AHEAD
        for spec in _watchers(current)
        for rule in spec.timers_for(event.type)
    )
    return max(min(times), clock.now() + HELD_BACK_AT_MOST) if times else None


def _candidate(consumer: str, offer: Offer) -> Candidate:
    event = offer.event
    return Candidate(
        Work(consumer, event.partition, WorkKind.LIVE, event.received_at), offer, is_large=event.in_s3
    )


def _with_sequence(event: StoredEvent, lane: Lane) -> Lane:
    result = event.results.get(lane.consumer)
    if lane.position and result and result.outcome is Outcome.LATE:
        return replace(lane, position=lane.position.with_passed_over(event.order_key))
    return lane.with_sequence(event)


def _left_waiting(event: StoredEvent, deployment: Deployment, lane: Lane) -> Lane:
    spec, lane = deployment.specs.get(lane.consumer), unloaded.marked(lane, deployment)
    if (request := request_of(event)) and request.mark:
        lane = replace(lane, copy=replace(lane.copy, asked_for=request.mark))
    is_news_to_a_mirror = spec and spec.mirrors and lane.block and lane.block.event != event.id
    now = clock.now()
    lane = lane.with_object_changed(now) if is_news_to_a_mirror else lane
    if spec and lane.timers:
        lane = replace(lane, timers=replace(lane.timers, batch_wait=spec.batch_wait))
    return (
        debounce.with_waiting(lane, event, spec, now)
        if spec and spec.debounces
        else lane.with_waiting(event, now)
    )
