"""Closing what waits for a consumer that was removed."""

from collections.abc import Callable
from dataclasses import dataclass, field

from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.stored_event import UNLOADED
from sursa_inbox.model.lanes.command import Action
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox_tools.operations import jobs
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.backlog import waiting_by_lane
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.resume import clear_pause_and_breaker
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

RATE = 50  # no handler runs


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    consumer: str
    partitions: tuple[str, ...]
    events: int
    was_renamed: bool
    was_paused: bool
    has_timers: bool = False

    @property
    def label(self) -> str:
        return Names(self.stack).label(self.consumer)

    @property
    def intent(self) -> Intent:
        return Intent(
            "retire",
            self.summary,
            self.consumer,
            counts={"events": self.events, "objects": len(self.partitions)},
        )

    @property
    def summary(self) -> str:
        events, objects = count(self.events, "event"), count(len(self.partitions), "object")
        facts = ["renamed"] * self.was_renamed + ["paused"] * self.was_paused
        forget = f", and forget that it was {' and '.join(facts)}" if facts else ""
        timers = ", cancel its timers" if self.has_timers else ""
        return f"Close {events} on {objects} as skipped by {self.label}{timers}{forget}."


def plan(stack: Stack, consumer: str, report: Callable[[str], None]) -> Plan | NothingToDo:
    stack.check_version()
    if stack.catalog.broken or stack.catalog.loading or consumer == UNLOADED:
        raise InboxError(
            "Events that wait for a module which does not import cannot be retired. Fix or remove it."
        )
    survey, deployed = Survey(stack.inbox), set(stack.catalog.specs)
    names, renamed, paused = Names(stack), stack.recorded().renames, stack.inbox.pauses.all()
    spellings = {
        name
        for name in {*survey.consumers, *deployed, *renamed, *paused}
        if consumer.lower() in (name.lower(), names.label(name).lower())
    } or {consumer}
    if not (removed := spellings - deployed):
        raise InboxError(
            f"{names.label(min(spellings))} is still deployed. Remove it and run `sam deploy`, or use `pause`."
        )
    name = min(removed)
    lanes = list(waiting_by_lane(stack, name, report))
    waiting, has_timers = (
        {lane.partition: events for lane, events in lanes},
        any(lane.timers for lane, _ in lanes),
    )
    if waiting or name in renamed or name in paused:
        return Plan(
            stack,
            name,
            tuple(sorted(waiting)),
            sum(waiting.values()),
            name in renamed,
            name in paused,
            has_timers,
        )
    if others := sorted(map(names.label, set(survey.consumers) - deployed - {name})):
        raise InboxError(f"Nothing waits for {name}, but something does for: {', '.join(others)}.")
    return NothingToDo(f"Nothing waits for {name}, or for any other consumer that was removed.")


def apply(plan: Plan) -> Job:
    # Otherwise a later consumer of this name would start out paused.
    clear_pause_and_breaker(plan.stack, plan.consumer)
    for job in plan.stack.inbox.jobs.running():  # or it would go on leaving work
        if job.consumer == plan.consumer and job.action is not Action.RETIRE:
            plan.stack.inbox.jobs[job.id].change(lambda _: None)
    if plan.was_renamed:
        inbox = plan.stack.inbox
        inbox.deployments.change(inbox.flags.read(), lambda found: found.without_rename(plan.consumer))
    return jobs.start(plan.stack, Action.RETIRE, plan.consumer, map(Task, plan.partitions), RATE)
