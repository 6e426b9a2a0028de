"""The object pass: give each of an object's new events, oldest first, to the consumers that take it.

Prompt consumers run side by side. For any other, the event waits on its lane, and the consumer is woken.
There is no transaction. A crash between any two writes is safe because of their order:
- a lane knows of an event before that event is left waiting for it;
- a result is on the lane, with the position, before it is on the event.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property, partial

from sursa_inbox import clock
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
from sursa_inbox.model.lanes.decision import Circumstances, Run
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.replay import is_event
from sursa_inbox.model.mirrors.sync_request import request_of
from sursa_inbox.processing import outcomes, unloaded
from sursa_inbox.processing.call import QUICK, HandlerCall
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.processing.listing import first_portion, new_events
from sursa_inbox.processing.mirror_read import read_for_call
from sursa_inbox.processing.share import Share
from sursa_inbox.processing.step import Step, Stepped
from sursa_inbox.processing.tasks import Tasks
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.table import ConditionFailed
from sursa_inbox.telemetry import logger

SLOW_CALL = "a slow call"  # names the task that waits for one
BEHIND = timedelta(seconds=2)  # an event that has waited this long shows that the processors cannot keep up
QUICK_WHEN_BEHIND = timedelta(
    seconds=0.15
)  # then a consumer that sets the others' pace is left to its own pass
CLAIM_TIME = timedelta(seconds=0.25)


class ObjectPass:
    def __init__(self, invocation: Invocation, partition: str, *, calls: bool = True) -> None:
        self._invocation = invocation
        self._inbox = invocation.inbox
        self._partition = partition
        self._calls = calls
        self._lanes: dict[str, Lane] = {}
        self._facts = ObjectFacts()
        self._flags = ConsumerFlags({})
        self._synced: set[str] = set()  # the mirrors that have read the object since it was last listed
        self._changed: set[str] = set()  # the lanes that may need a wake-up

    def run(self, until: datetime, release_before: datetime | None = None) -> bool:
        """Whether it reached the end in time."""
        while True:
            # The lanes are read second, so they show whatever another pass has done to events not listed.
            listing = first_portion(new_events(self._inbox.events, self._partition, release_before))
            self._lanes, self._facts = self._inbox.lanes.with_facts(self._partition)
            self._synced.clear()
            try:
                whole = self._offer_kept_events() and all(
                    clock.now() < until and self._dispatch(entry.order_key.id) for entry in listing.entries
                )
            finally:
                self._wake_changed()
            if whole and listing.rest_from is None:
                return True
            if clock.now() >= until:
                return False

    def _offer_kept_events(self, deployment: Deployment | None = None) -> bool:
        """False if it has made events new again, which must then be listed."""
        lane = self._lane(UNLOADED)
        if lane.backlog_from is None:
            return True
        if not unloaded.is_outdated(
            lane, deployment or self._invocation.deployment(self._inbox.flags.read())
        ):
            return True
        unloaded.offer_again(self._inbox, lane)
        return False

    def _dispatch(self, event_id: str) -> bool:
        """False if something else has changed the object, so that it must be read again."""
        read_at = clock.now()
        event, self._flags = self._inbox.flags.read_with((self._partition, event_sort(event_id)))
        deployment = self._invocation.deployment(self._flags)
        if event is None or event.state is not State.NEW or not self._offer_kept_events(deployment):
            return False
        if self._facts.erases(event, self._inbox.retention):
            self._inbox.events.erase(event)
            return False

        recipients = deployment.recipients(event)
        specs = [deployment.specs[name] for name in recipients if name in deployment.specs]
        for spec in specs:
            self._start_after_history(spec, event, deployment.since[spec.name])
        prompt = [spec for spec in specs if self._is_prompt(spec, event, deployment)]
        results = self._run(prompt, event, read_at, shared=len(recipients) > 1) if prompt else {}

        for name, lane in list(self._lanes.items()):
            if _with_sequence(event, lane) != lane:
                self._change(name, partial(_with_sequence, event))
        waiting = {name for name in recipients if name not in results}
        for name in sorted(waiting):
            self._change(name, partial(_left_waiting, event, deployment))
        offered = event.offered or not deployment.unknown
        if not offered:
            self._lanes[UNLOADED] = unloaded.keep(self._inbox, self._lane(UNLOADED), event, deployment)
            waiting.add(UNLOADED)
        try:
            filed = self._inbox.events.save(
                event, event.dispatched(results, frozenset(waiting), offered=offered)
            )
        except ConditionFailed:  # the results are on the lanes, so nothing runs again
            return False
        if filed.state is State.CLOSED and not filed.results and not event.offered:
            logger.info("event_unwanted", extra=outcomes.about(event))
        return True

    def _is_prompt(self, spec: Spec, event: StoredEvent, deployment: Deployment) -> bool:
        now = clock.now()
        return (
            self._calls
            and spec.may_be_prompt
            and event.source is not Source.SYNC
            and self._lane(spec.name).is_idle(now)
            and state_in(self._flags, spec.name).is_prompt(now)
            and self._invocation.can_call(spec, deployment)
        )

    def _run(
        self, specs: list[Spec], event: StoredEvent, read_at: datetime, *, shared: bool
    ) -> dict[str, Result]:
        """The results of the steps that end quickly. The others go on, and their events wait meanwhile."""
        quick = QUICK_WHEN_BEHIND if shared and clock.now() - event.received_at > BEHIND else QUICK
        event, steps = self._inbox.events.with_body(event), Tasks[Stepped]()
        for spec in specs:
            given = Circumstances(
                clock.now(), self._inbox.retention, synced_since_listing=spec.name in self._synced
            )
            step = Step(self._inbox.lanes, spec, self._lane(spec.name), event, given, event.created_at)
            share = Share(self._inbox, spec, step.lane, self._flags, read_at, event.created_at)
            steps.start(partial(_take, step, share, HandlerCall(self._invocation, spec, quick, quick)))
        results, until = {}, clock.now() + quick + CLAIM_TIME
        while steps.running and (stepped := steps.next(until)):
            name = stepped.lane.consumer
            self._lanes[name] = stepped.lane
            self._changed.add(name)
            if stepped.result:
                results[name] = stepped.result
                self._synced.update([name] if stepped.called else [])
        if steps.running:
            self._invocation.tasks.start(partial(self._await, steps))
        return results

    def _await(self, steps: Tasks[Stepped]) -> str:
        while steps.running:
            if stepped := steps.next(self._invocation.deadline):
                with self._invocation.surviving_errors(self._partition, stepped.lane.consumer):
                    self._invocation.wake_for(stepped.lane, flags=self._flags)
        return SLOW_CALL

    def _start_after_history(self, spec: Spec, event: StoredEvent, since: datetime) -> None:
        """A consumer that copies state must not be set back by an old event, because it missed a newer one."""
        lane = self._lane(spec.name)
        if spec.late != "skip" or lane.position or lane.backlog_from or event.created_at > since:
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
    def _history(self) -> list[StoredEvent]:
        """Newest first."""
        stored = self._inbox.history.of_object(self._partition)
        return oldest_first(replace(each, body=None) for each in stored if is_event(each))[::-1]

    def _lane(self, name: str) -> Lane:
        return self._lanes.get(name) or Lane(self._partition, name)

    def _change(self, name: str, step: Callable[[Lane], Lane]) -> None:
        self._lanes[name] = self._inbox.lanes.change(self._lane(name), step)
        self._changed.add(name)

    def _wake_changed(self) -> None:
        changed, self._changed = self._changed, set()
        for name in sorted(changed):
            self._invocation.wake_for(self._lanes[name], flags=self._flags)


def _take(step: Step, share: Share, call: HandlerCall) -> Stepped:
    with call.invocation.surviving_errors(step.lane.partition, step.spec.label):
        if not isinstance(decision := step.take(), Run):
            return decision
        share.add(step.event, decision.order)
        if not step.spec.mirrors or read_for_call(share):
            call.make([share])
        if not share.failed:
            return Stepped(share.lane, next(iter(share.results), None), share.called)
    return Stepped(step.lane)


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
    return (lane.with_object_changed(clock.now()) if is_news_to_a_mirror else lane).with_waiting(
        event, clock.now()
    )
