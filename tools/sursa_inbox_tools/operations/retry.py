"""Retrying one event that has failed."""

from dataclasses import dataclass, field

from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.lanes.attempts import BlockReason
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.lane import UNTRIED, Lane, WorkKind
from sursa_inbox_tools.operations import jobs
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.backlog import describe, why_not_waiting
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.selection import find_event
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    consumer: str
    event: StoredEvent = field(repr=False)
    events_behind: int
    accepts_absence: bool
    run: str  # the event's id, or that of its timer
    others: int = 0  # lanes that can run once this retry has closed the circuit breaker

    @property
    def label(self) -> str:
        return self.stack.recorded().label(self.consumer)

    @property
    def intent(self) -> Intent:
        return Intent("retry", self.summary, self.consumer, [self.event.id], {"events": 1})

    @property
    def summary(self) -> str:
        text = (
            f"Retry 1 event in {self.label}: {describe(self.event)}, with {self.events_behind:,} behind it."
        )
        if self.accepts_absence:
            text += f" Its object looks gone: if Sursa still says so, {self.label} is told that it is."
        return text + also_released(self.others)


def plan(stack: Stack, consumer: str, event_id: str) -> Plan | NothingToDo:
    stack.check_version()
    spec = stack.recorded_consumer(consumer)
    stored = find_event(stack.inbox, event_id)[0]
    lane = stack.inbox.lanes.get(stored.partition, spec.name)
    event = lane.settled(stored)
    if reason := why_not_waiting(event, spec):
        advice = " To run it again, use `replay`." if spec.takes(event.type, event.partition) else ""
        return NothingToDo(f"There is nothing to retry: {reason}.{advice}")
    waits = Waits(stack.inbox)
    if event.offered and spec.name not in event.waiting and waits.stopped_event(lane) != event.id:
        return NothingToDo(
            f"There is nothing to retry: the timer of {event.id} has not failed. See `timers`."
        )
    if (head := waits.stopped_event(lane)) and head != event.id and not lane.is_debouncing:
        raise InboxError(
            f"{event.id} waits behind {head}, which is {waits.lane_state(lane)}. Retry or skip that one."
        )
    if not waits.is_retriable(lane):
        return NothingToDo(
            f"There is nothing to retry: {event.id} has not failed in {spec.label}, and is waiting to run: "
            f"{waits.why(lane)}."
        )
    run = waits.stopped_at(lane) or event.id
    waiting = stack.inbox.history.count_waiting(event.partition, spec.name)
    is_resting = waits.lane_state(Lane("", spec.name)) == BlockReason.BREAKER_OPEN
    survey, kinds = Survey(stack.inbox), (*UNTRIED, WorkKind.TIMER) if is_resting else ()
    others = max(sum(survey.count(spec.name, kind) for kind in kinds) - (not lane.block), 0)
    return Plan(
        stack, spec.name, event, max(waiting - (run == event.id), 0), doubts_absence(lane), run, others
    )


def apply(plan: Plan) -> Command:
    action = Action.ACCEPT if plan.accepts_absence else Action.RETRY
    return jobs.send_command(plan.stack, plan.event.partition, plan.consumer, action, (plan.run,))


def also_released(lanes: int) -> str:
    """Any retry closes its consumer's circuit breaker, and ends a hold."""
    text = f" This also ends the consumer's open circuit breaker or hold, so {count(lanes, 'other lane')} can run."
    return text if lanes else ""


def doubts_absence(lane: Lane) -> bool:
    attempts = lane.attempts.get(lane.block.event) if lane.block else None
    return attempts is not None and attempts.absence_doubted
