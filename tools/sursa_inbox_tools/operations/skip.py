"""Letting a consumer go on without an event."""

from dataclasses import dataclass, field
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.timers import waiting_timers
from sursa_inbox_tools.operations import jobs
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.backlog import describe, why_not_waiting
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.selection import find_event
from sursa_inbox_tools.operations.waiting import Waits, is_to_be_skipped
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    consumer: str
    event: StoredEvent = field(repr=False)
    waits_behind: str | None  # the id of another event, which blocks the lane
    leaves_older_state: bool
    timers: tuple[str, ...] = ()
    running_since: datetime | None = None

    @property
    def label(self) -> str:
        return self.stack.recorded().label(self.consumer)

    @property
    def intent(self) -> Intent:
        return Intent("skip", self.summary, self.consumer, [self.event.id], {"events": 1})

    @property
    def summary(self) -> str:
        text = f"Skip 1 event in {self.label}: {describe(self.event)}"
        if self.timers:
            text += (
                f", and cancel its {'timer' if len(self.timers) == 1 else 'timers'} {', '.join(self.timers)}"
            )
        if self.waits_behind:
            text += f", when its turn comes behind {self.waits_behind}"
        if self.leaves_older_state:
            text += (
                f". It is the newest of a replay, so {self.label} will be left with an older state of "
                "this object"
            )
        if self.running_since:
            text += (
                f". Its handler has been running since {moment(self.running_since)}, and is not stopped: if that "
                "call succeeds, the skip comes too late"
            )
        return f"{text}."


def plan(stack: Stack, consumer: str, event_id: str) -> Plan | NothingToDo:
    stack.check_version()
    spec = stack.recorded_consumer(consumer)
    stored = find_event(stack.inbox, event_id)[0]
    lane = stack.inbox.lanes.get(stored.partition, spec.name)
    event = lane.settled(stored)
    if reason := why_not_waiting(event, spec):
        return NothingToDo(f"There is nothing to skip: {reason}.")
    if is_to_be_skipped(lane, event.id):
        return NothingToDo(
            f"{event.id} is skipped in {spec.label} already, which takes effect when its turn comes."
        )
    call = lane.call(clock.now())
    head = Waits(stack.inbox).stopped_event(lane)
    is_running = call is not None and (head == event.id or call.has(event.order_key))
    is_behind = head != event.id and not is_running and event.awaits(spec.name) and not lane.is_debouncing
    waits_behind = head if is_behind else None
    timers = tuple(each.name for each in waiting_timers(event, spec.name))
    running_since = call.since if call and is_running else None
    return Plan(
        stack, spec.name, event, waits_behind, lane.would_stay_behind_without(event), timers, running_since
    )


def apply(plan: Plan) -> Command:
    return jobs.send_command(plan.stack, plan.event.partition, plan.consumer, Action.SKIP, (plan.event.id,))
