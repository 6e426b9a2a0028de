"""When a timer is set, held and cancelled."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import OrderKey
from sursa_inbox.model.events.stored_event import Outcome, Result, StoredEvent, TimerState
from sursa_inbox.model.lanes.cancellers import Cancellers, canceller_of, with_event
from sursa_inbox.model.lanes.decision import CLOCK_SKEW
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.lanes.timers import Hold, Timer, waiting_timers

SHORTEST_HOLD, LONGEST_CATCH_UP_HOLD, LONGEST_HOLD = (timedelta(seconds=each) for each in (5, 60, 240))


@dataclass(frozen=True)
class Deliveries:
    """What is known of the events that Sursa has yet to deliver."""

    paused: bool = False
    complete_through: datetime | None = None  # none of them is from before this


def set_by(
    event: StoredEvent, spec: Spec, now: datetime, retention: timedelta, *, only_ahead: bool
) -> dict[str, TimerState]:
    """By name, the timers that the event sets and has not set before."""
    states = {}
    for rule in () if event.erased else spec.timers_for(event.type):
        due = event.created_at + rule.wait
        if rule.name not in event.timers_of(spec.name) and not (only_ahead and due <= now):
            may_have_fired = event.received_at - due > retention  # and its row have expired since
            states[rule.name] = TimerState(due, now, Result(Outcome.EXPIRED, now) if may_have_fired else None)
    return states


def is_set_by_replay(event: StoredEvent, spec: Spec, now: datetime) -> bool:
    return bool(set_by(event, spec, now, timedelta.max, only_ahead=True))


def canceller(timer: Timer, spec: Spec, known: Cancellers) -> OrderKey | None:
    rule = spec.timer(timer.name)
    return canceller_of(known, rule.unless, timer.type, timer.event) if rule else None


def with_canceller(lane: Lane, event: StoredEvent, spec: Spec, now: datetime) -> Lane:
    """Notes an event of an `unless` on the lane. Once that is written, nothing that it cancels can be claimed."""
    if not spec.is_cancelled_by(event.type):
        return lane
    known = with_event(lane.cancellers, event.type, event.order_key)
    due = (
        each for each in lane.timers.listed if each.next_at <= now + CLOCK_SKEW or each.id in lane.attempts
    )
    ended = [each.id for each in due if canceller(each, spec, known)]
    ends_an_event = lane.backlog is not None and any(each.unless for each in spec.debounces)
    if known == lane.cancellers or not (ended or ends_an_event):
        return replace(lane, cancellers=known)
    block = None if ends_an_event and lane.block and lane.block.is_debounced else lane.block
    return replace(lane, cancellers=known, generation=lane.generation + 1, block=block).unblocked(*ended)


def with_timers(lane: Lane, event: StoredEvent, spec: Spec) -> Lane:
    """The lane, also listing the timers that wait on the event's row."""
    new = [each for each in waiting_timers(event, spec.name) if not lane.timers.get(each.id)]
    if not new:
        return lane
    return replace(lane, timers=replace(lane.timers.with_timers(new), batch_wait=spec.batch_wait))


def may_be_held(timers: Iterable[Timer], spec: Spec) -> list[Timer]:
    """The timers with an `unless`, whose hold depends on the deliveries."""
    return [each for each in timers if (rule := spec.timer(each.name)) and rule.unless]


def held(timer: Timer, spec: Spec, deliveries: Deliveries, now: datetime) -> Timer:
    """A timer that is due, with its hold if it has one."""
    rule, ends = spec.timer(timer.name), timer.catch_up_until
    if rule is None:
        return replace(timer, hold=Hold.NOT_DEPLOYED, held_until=now + LONGEST_HOLD)
    if rule.unless and deliveries.paused:
        return replace(timer, hold=Hold.ENDPOINT_PAUSED, held_until=now + LONGEST_HOLD)
    if rule.unless and ends and now < ends and (deliveries.complete_through or timer.due) <= timer.due:
        pause = SHORTEST_HOLD if timer.hold is None else LONGEST_CATCH_UP_HOLD
        return replace(timer, hold=Hold.CATCHING_UP, held_until=min(now + pause, ends))
    return replace(timer, hold=None, held_until=None)
