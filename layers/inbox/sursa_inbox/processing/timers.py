"""Setting, listing and ending one lane's timers.

As with a backlog, the lane knows of a timer before its event's row does, and forgets it after that has its result.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from functools import partial

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import (
    SKIPPED,
    Outcome,
    Result,
    Source,
    State,
    StoredEvent,
    event_sort,
    split_run_id,
)
from sursa_inbox.model.lanes import timer_rules as rules
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.timers import Timer, waiting_timers
from sursa_inbox.processing import outcomes
from sursa_inbox.processing.cancellers import StoredCancellers
from sursa_inbox.processing.invocation import Consumers, Invocation
from sursa_inbox.processing.step_log import without_steps

LIST_AGAIN_AFTER = timedelta(seconds=5)


def store_timer_result(inbox: Inbox, lane: Lane, run: StoredEvent, result: Result) -> Lane:
    """The error messages leave the lane first: after a crash, a pause may keep it as it is until the event expires."""
    origin, name = run.origin, split_run_id(run.id)[1]
    assert origin is not None and name is not None
    if result.failures:
        lane = inbox.lanes.change(lane, lambda found: found.without_failures(run.id, result.failures))
    inbox.events.change(origin, lambda found: found.with_timer_result(lane.consumer, name, result))
    return lane


class LaneTimers:
    """`lane` follows its writes. Only `waiting` and `end` work for a consumer that is not deployed."""

    def __init__(self, invocation: Invocation, consumers: Consumers, lane: Lane) -> None:
        self._invocation, self._inbox, self._consumers = invocation, invocation.inbox, consumers
        self.lane = lane

    @property
    def _spec(self) -> Spec:
        return self._consumers.deployment.specs[self.lane.consumer]

    def file(self, event: StoredEvent) -> StoredEvent:
        """A new event cancels and sets timers. Returns it with those, for the caller to save."""
        spec, now = self._spec, clock.now()
        # If it is filed again, its sequence must not win it a tie in which it has lost its own timer.
        is_noted = bool(event.timers_of(spec.name))
        event = self._set(event, only_ahead=self._is_history(event))

        def filed(found: Lane) -> Lane:
            noted = found if is_noted else rules.with_canceller(found, event, spec, now)
            return rules.with_timers(noted, event, spec)

        self.lane = self._inbox.lanes.change(self.lane, filed)
        if spec.timers and spec.is_cancelled_by(event.type):
            self._end_cancelled(self.waiting())
        return event

    def replay(self, event: StoredEvent) -> None:
        if (changed := self._set(event, only_ahead=True)) != event:
            step = partial(rules.with_timers, event=changed, spec=self._spec)
            self.lane = self._inbox.lanes.change(self.lane, step)
            self._inbox.events.change(event, lambda found: found.with_timers_of(changed))

    def waiting(self) -> list[Timer]:
        timers = self.lane.timers
        return self._stored()[0] if timers.rest_from else list(timers.listed)

    def due(self) -> list[Timer]:
        """The timers that may run now. The lane is told when to look at the others again."""
        if (rest_from := self.lane.timers.rest_from) and rest_from <= clock.now():
            self._list_the_rest()
        now = clock.now()
        judged = self._with_holds([each for each in self.lane.timers.listed if each.due <= now])

        def with_holds(found: Lane) -> Lane:
            listed = (each for each in judged if each.hold and found.timers.get(each.id))
            return replace(found, timers=found.timers.with_timers(listed))

        self.lane = self._inbox.lanes.change(self.lane, with_holds)
        return sorted((each for each in judged if not each.hold), key=lambda each: each.due)

    def end(self, results: Mapping[Timer, Result]) -> None:
        """End these timers without a call. One that has fired keeps that result."""
        inbox, lane, ended, now = self._inbox, self.lane, list[str](), clock.now()
        keys = dict.fromkeys((lane.partition, event_sort(timer.event.id)) for timer in results)
        rows = {row.id: row for row in inbox.history.read(keys)}
        for timer, given in results.items():
            row, attempts = rows.get(timer.event.id), lane.attempts.get(timer.id)
            if row and row.may_yet_set(lane.consumer, timer.name):
                continue
            result = (
                replace(given, attempts=attempts.total, failures=attempts.failures) if attempts else given
            )
            result = without_steps(inbox, self._consumers.flags, lane, timer.id, result)
            if row and lane.consumer in (run := row.timer_run(lane.consumer, timer.name)).waiting:
                self.lane = store_timer_result(inbox, self.lane, run, result)
                outcomes.log_result(run, self._consumers.deployment.label(lane.consumer), result)
            ended.append(timer.id)

        def without_them(found: Lane) -> Lane:
            left = found.without_timers(ended)
            must_list = ended and left.timers.rest_from and not left.timers.listed  # to learn if any are left
            return replace(left, timers=replace(left.timers, rest_from=now)) if must_list else left

        self.lane = inbox.lanes.change(self.lane, without_them)

    def _set(self, event: StoredEvent, *, only_ahead: bool) -> StoredEvent:
        spec, now = self._spec, clock.now()
        states = rules.set_by(event, spec, now, self._inbox.retention, only_ahead=only_ahead)
        cancellers = self._cancellers()
        for name, state in states.items():
            timer, result = Timer.of(event, name, state), state.result
            if rules.may_be_held([timer], spec) and (
                by := rules.canceller(timer, spec, cancellers.filed(self.lane, event.created_at))
            ):
                result = Result(Outcome.CANCELLED, now, by=by.id)
            elif event.id in self.lane.skipped and not only_ahead:
                result = Result(Outcome.SKIPPED, now, note=SKIPPED)
            event = event.with_timer(spec.name, name, replace(state, result=result))
            outcomes.log_timer(event, spec.label, name, state.due, result)
        return event

    def _is_history(self, event: StoredEvent) -> bool:
        """Whether it is from before `connect`, which only the feed can bring."""
        if event.source is not Source.FEED or not self._spec.timers_for(event.type):
            return False
        progress = self._inbox.setup.progress.read()
        return progress is not None and event.created_at < progress.began.replace(microsecond=0)

    def _end_cancelled(self, timers: Iterable[Timer]) -> None:
        """A call that is running is left to its own record."""
        lane, now, results = self.lane, clock.now(), {}
        for timer in timers:
            by = rules.canceller(timer, self._spec, lane.cancellers)
            if by and not (lane.is_leased(now) and timer.id in lane.attempts):
                results[timer] = Result(Outcome.CANCELLED, now, by=by.id)
        if results:
            self.end(results)

    def _with_holds(self, timers: list[Timer]) -> list[Timer]:
        spec, now = self._spec, clock.now()
        doubtful = rules.may_be_held((each for each in timers if each.due <= now), spec)
        is_catching_up = any(each.catch_up_until and each.catch_up_until > now for each in doubtful)
        deliveries = (
            self._invocation.deliveries.read(with_time=is_catching_up) if doubtful else rules.Deliveries()
        )
        return [
            rules.held(each, spec, deliveries, now)
            if each.due <= now
            else replace(each, hold=None, held_until=None)
            for each in timers
        ]

    def _stored(self) -> tuple[list[Timer], bool]:
        """All that wait, by the events' rows and the lane, and whether an event may be about to set more."""
        lane, timers, is_setting = self.lane, dict[str, Timer](), False
        spec = self._consumers.deployment.specs.get(lane.consumer)
        for row in self._inbox.history.of_object(lane.partition):
            timers |= {timer.id: timer for timer in waiting_timers(row, lane.consumer)}
            is_setting |= bool(
                spec and row.state is State.NEW and not row.offered and spec.timers_for(row.type)
            )
        return list((timers | {each.id: each for each in lane.timers.listed}).values()), is_setting

    def _list_the_rest(self) -> None:
        read, (stored, is_setting) = self.lane.timers, self._stored()
        stored = self._with_holds(stored)

        def listed(found: Lane) -> Lane:
            is_whole = not is_setting and found.timers.overflows == read.overflows
            timers = replace(found.timers, rest_from=None if is_whole else clock.now() + LIST_AGAIN_AFTER)
            return replace(found, timers=timers.with_timers(stored))

        self.lane = self._inbox.lanes.change(self.lane, listed)

    def _cancellers(self) -> StoredCancellers:
        return StoredCancellers(self._inbox, self._consumers.deployment, self._spec, self.lane.partition)
