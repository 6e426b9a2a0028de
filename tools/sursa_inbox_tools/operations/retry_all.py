"""Retrying every lane of a consumer that is parked or retrying."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from sursa_inbox.errors import InboxError
from sursa_inbox.model.lanes.command import Action
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox_tools.operations import causes, failures, jobs
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.backlog import own_lanes, tallied
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.retry import also_released, doubts_absence
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    consumer: str
    tasks: tuple[Task, ...]
    rate: float
    doubted: int  # the lanes that are parked because their object looks gone
    accept_gone: bool
    exact: bool = True  # whether the number of events is
    cause: str | None = None  # in words that quote no event, since the summary is kept on record
    error: str | None = None  # the latest error's first line. It may quote an event, so it is only shown.
    others: int = 0  # the lanes that are not retried, but run once the circuit breaker is closed

    @property
    def label(self) -> str:
        return self.stack.recorded().label(self.consumer)

    @property
    def intent(self) -> Intent:
        return Intent("retry", self.summary, self.consumer, counts=jobs.counts(self.tasks))

    @property
    def summary(self) -> str:
        lanes, events = count(len(self.tasks), "lane"), count(jobs.total_events(self.tasks), "event")
        events = events if self.exact else f"about {events}"
        text = f"Retry {lanes} of {self.label}, with {events} waiting, {self.rate:g} events a second."
        if self.cause:
            text += f" Only those that are {self.cause}."
        text += also_released(self.others)
        if self.doubted:
            then = (
                "is told that they are gone" if self.accept_gone else "waits again. --accept-gone believes it"
            )
            text += f" Objects that look gone: {self.doubted:,}. If Sursa still says so, {self.label} {then}."
        return text


def plan(
    stack: Stack,
    consumer: str,
    rate: float,
    report: Callable[[str], None],
    *,
    accept_gone: bool = False,
    cause: str | None = None,
) -> Plan | NothingToDo:
    """`cause` is the key of one of `failures.groups`."""
    stack.check_version()
    spec, waits, lanes = stack.recorded_consumer(consumer), Waits(stack.inbox), []
    for lane in filter(waits.is_retriable, own_lanes(Survey(stack.inbox), spec.name)):
        lanes.append(lane)
        report(f"Reading: {count(len(lanes), 'lane')}")
    if not lanes:
        return NothingToDo(f"Nothing of {spec.label} is parked or retrying.")
    error, others = None, 0
    if cause is not None:
        cause = cause.strip().lower()
        chosen = [lane for lane in lanes if failures.key_of(lane, waits) == cause]
        if not chosen:
            keys = f"For the keys of those that are stuck: sursa-inbox lanes --consumer {spec.label}{stack.flags}"
            if re.fullmatch("[0-9a-f]{8}", cause):
                return NothingToDo(
                    f"No lane of {spec.label} is stuck with the cause {cause} any longer. {keys}"
                )
            raise InboxError(f"{cause!r} is not the key of a cause. {keys}")
        others = sum(not lane.block for lane in lanes) - sum(not lane.block for lane in chosen)
        lanes, failure = (
            chosen,
            next(filter(None, (failures.latest_failure(lane, waits) for lane in chosen)), None),
        )
        cause = f"stuck on {causes.safe_name(failure.message)}" if failure else waits.lane_state(lanes[0])
        error = causes.headline(failure.message) if failure else None
    counted = list(tallied(stack.inbox, sorted(lanes, key=lambda lane: lane.partition)))
    tasks = tuple(Task(lane.partition, (_event(lane, waits),), max(events, 1)) for lane, events, _ in counted)
    doubted, exact = sum(map(doubts_absence, lanes)), all(exact for _, _, exact in counted)
    return Plan(stack, spec.name, tasks, rate, doubted, accept_gone, exact, cause, error, others)


def _event(lane: Lane, waits: Waits) -> str:
    """A retry names an event to give it its attempts back. An untried lane has lost none, so any will do."""
    if lane.block or lane.attempts:
        return waits.stopped_at(lane) or ""
    return lane.backlog.end.id if lane.backlog and lane.backlog.end else ""


def apply(plan: Plan) -> Job:
    plan.stack.inbox.consumer_states.reset(plan.consumer)
    return jobs.start(
        plan.stack, Action.ACCEPT if plan.accept_gone else Action.RETRY, plan.consumer, plan.tasks, plan.rate
    )
