"""Running stored events again in one consumer."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.errors import InboxError
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lanes import replay as rules
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.job import Job
from sursa_inbox.model.lanes.timer_rules import is_set_by_replay
from sursa_inbox_tools.operations import jobs
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.backlog import with_results_on_lanes
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.outcomes import NothingToDo, Refused
from sursa_inbox_tools.operations.replay_tasks import verdicts
from sursa_inbox_tools.operations.selection import Selection, find_event
from sursa_inbox_tools.operations.spool import Spool, Tasks
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count


@dataclass(frozen=True)
class Plan:
    """It has no tasks if every object was refused."""

    stack: Stack = field(repr=False)
    consumer: str
    tasks: Tasks
    chosen: int
    refusals: tuple[str, ...]  # one for each object that is left out, or whose older events are
    rate: float | None  # None for one named event, which needs no job
    new_keys: bool = False  # the reruns get idempotency keys of their own

    @property
    def events(self) -> int:
        return self.tasks.events

    @property
    def objects(self) -> int:
        return self.tasks.objects

    @property
    def label(self) -> str:
        return Names(self.stack).label(self.consumer)

    @property
    def intent(self) -> Intent:
        named = self.tasks[0].events if self.rate is None and self.tasks else ()
        return Intent(
            "replay", self.summary, self.consumer, named, {"events": self.events, "objects": self.objects}
        )

    @property
    def summary(self) -> str:
        text = f"Replay {count(self.events, 'event')} on {count(self.objects, 'object')} in {self.label}"
        if self.objects == 1:
            text += f" ({object_name(self.tasks[0].partition)}, from {self.tasks[0].events[0]})"
        if (newer := self.events - self.chosen) > 0:
            text += f": {self.chosen:,} chosen, and {newer:,} newer so that it ends on the newest"
        if self.new_keys:
            text += (
                ". Each rerun gets an idempotency key of its own, so nothing downstream drops it as a repeat"
            )
        return f"{text}."


def plan(
    stack: Stack,
    consumer: str,
    selection: Selection,
    rate: float,
    report: Callable[[str], None],
    *,
    handled_since: datetime | None = None,
    handled_until: datetime | None = None,
    preview: bool = False,
) -> Plan | NothingToDo:
    """Refuses at once if the consumer has a bulk replay running, unless this is only a `preview`."""
    stack.check_version()
    spec = stack.consumer(consumer)
    if not preview:
        _refuse_a_second_job(stack, spec.name)
    return plan_events(
        stack, spec, _filtered(stack, spec, selection, handled_since, handled_until), rate, report
    )


def plan_one(stack: Stack, consumer: str, event_id: str) -> Plan | NothingToDo:
    stack.check_version()
    spec = stack.consumer(consumer)
    [event] = with_results_on_lanes(stack.inbox, spec.name, find_event(stack.inbox, event_id)[:1])
    if reason := rules.why_not_replayable(event, spec.name):
        raise InboxError(f"{event.id} cannot be replayed in {spec.label}: {reason}.")
    if not _is_wanted(event, spec):
        if spec.timers_for(event.type):
            raise InboxError(
                f"A replay sets only timers that are still ahead and not yet set, and {event.id} has none."
            )
        raise InboxError(f"{spec.label} does not take {event.type}.")
    return plan_events(stack, spec, [event])


def apply(plan: Plan) -> Command | Job:
    if plan.rate is None:
        [task] = plan.tasks
        return jobs.send_command(plan.stack, task.partition, plan.consumer, Action.REPLAY, task.events)
    _refuse_a_second_job(plan.stack, plan.consumer)  # one may have started since the plan was made
    return jobs.start(plan.stack, Action.REPLAY, plan.consumer, plan.tasks, plan.rate)


def _is_wanted(event: StoredEvent, spec: Spec) -> bool:
    return spec.takes(event.type, event.partition) or is_set_by_replay(event, spec, clock.now())


def _refuse_a_second_job(stack: Stack, consumer: str) -> None:
    """Otherwise a repeated request would run events twice."""
    for job in stack.inbox.jobs.running():
        if job.action is Action.REPLAY and job.consumer == consumer and not job.cancelled:
            raise Refused(
                f"{job.id} is still replaying in {stack.consumer(consumer).label}, and has run "
                f"{job.ran:,} of {count(job.all_objects, 'object')}. Let it end, or: "
                f"sursa-inbox cancel {job.id}{stack.flags}"
            )


def _filtered(
    stack: Stack, spec: Spec, selection: Selection, first: datetime | None, last: datetime | None
) -> Iterable[StoredEvent]:
    def handled_in_span(event: StoredEvent) -> bool:
        result = event.results.get(spec.name)
        at = result.at if result else event.received_at  # a wrong mask leaves no result
        return (first or at) <= at <= (last or at)

    # Nothing is handled before it is received.
    until = min(filter(None, (selection.until, last)), default=None)
    # A filter on an outcome means the outcome in this consumer.
    consumer = spec.name if selection.state and selection.state != "closed" else None
    events = replace(selection, until=until, consumer=consumer, lanes_of=spec.name).events(stack.inbox)
    return filter(handled_in_span, events) if first or last else events


def plan_events(
    stack: Stack,
    spec: Spec,
    events: Iterable[StoredEvent],
    rate: float | None = None,
    report: Callable[[str], None] = lambda _: None,
) -> Plan | NothingToDo:
    spool = Spool()
    for number, event in enumerate(events, 1):
        if _is_wanted(event, spec) and not rules.why_not_replayable(event, spec.name):
            spool.add(event, chosen=True)
        report(f"Choosing: looked at {count(number, 'event')}")

    tasks = Tasks()
    refusals: list[str] = []
    chosen, objects = 0, spool.count_partitions()
    for number, verdict in enumerate(verdicts(stack, spec, spool, report), 1):
        report(f"Checking object {number:,} of {objects:,}")
        if isinstance(verdict.tasks, rules.Refused):
            refusals.append(f"{object_name(verdict.partition)}: {verdict.tasks.reason}.")
        elif verdict.tasks:
            chosen += verdict.chosen
            if verdict.older:
                refusals.append(
                    f"{object_name(verdict.partition)}: {verdict.older.reason}. Only newer events run."
                )
            for task in verdict.tasks:
                tasks.add(task)
    if not tasks and not refusals:
        return NothingToDo(f"No replayable events match for {spec.label}.")
    return Plan(stack, spec.name, tasks, chosen, tuple(refusals), rate, spec.late == "skip")
