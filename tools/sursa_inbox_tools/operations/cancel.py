"""Ending a job before all its tasks have started."""

from dataclasses import dataclass, field

from sursa_inbox.errors import InboxError
from sursa_inbox.model.lanes.command import Action
from sursa_inbox_tools.operations.jobs import total_events
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    job_id: str
    events: int
    objects: int

    @property
    def summary(self) -> str:
        events, objects = count(self.events, "event"), count(self.objects, "object")
        return f"Cancel {self.job_id}: {events} on {objects} will not be started."


def plan(stack: Stack, job_id: str) -> Plan | NothingToDo:
    stack.check_version()
    running = {job.id: job for job in stack.inbox.jobs.running()}
    if (job := running.get(job_id.lower())) is None:
        others = f"Running now: {', '.join(running) or 'none'}."
        if job_id.lower().partition("-")[0] not in list(Action):
            raise InboxError(f"{job_id!r} is not a job. {others}")
        return NothingToDo(f"Job {job_id} is not running. {others}")
    remaining = [task for _, task in stack.inbox.jobs.remaining(job)]
    return Plan(stack, job.id, total_events(remaining), len(remaining))


def apply(plan: Plan) -> None:
    inbox = plan.stack.inbox
    if job := inbox.jobs[plan.job_id].read():  # or the next comparison would add the rest of a sync
        inbox.mirrors.record(job.consumer).update(lambda found: found.without_consent_of(job.id))
    inbox.jobs[plan.job_id].change(lambda _: None)
