"""Stopping the objects that a job has not begun."""

from dataclasses import dataclass, field, replace

from sursa_inbox import wiring
from sursa_inbox.errors import InboxError
from sursa_inbox.model.lanes.command import Action
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox_tools.operations import actions, job_work, jobs
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    job: Job
    ran: int  # objects
    begun: int
    stopped: list[Task] = field(repr=False)

    @property
    def intent(self) -> Intent:
        return Intent(
            "cancel",
            self.summary,
            self.job.consumer,
            counts=jobs.counts(self.stopped) | {"objects_ran": self.ran},
        )

    @property
    def summary(self) -> str:
        return f"Cancel {self.job.id}. {self.counts}"

    @property
    def counts(self) -> str:
        stopped = jobs.counts(self.stopped)
        events, objects = count(stopped["events"], "event"), count(stopped["objects"], "object")
        parked = f"{self.job.parked:,} parked, " if self.job.parked else ""
        text = f"{count(self.ran, 'object')} ran, {parked}and {events} on {objects} will not."
        finished = f" {count(self.begun, 'object')} that it has begun will be finished, so that none is left halfway."
        return text + finished * bool(self.begun)


def plan(stack: Stack, job_id: str) -> Plan | NothingToDo:
    stack.check_version()
    running = {job.id: job for job in stack.inbox.jobs.running()}
    if (job := running.get(job_id.lower())) is None:
        others = f"Running now: {', '.join(running) or 'none'}."
        if job_id.lower().partition("-")[0] not in list(Action):
            raise InboxError(f"{job_id!r} is not a job. {others}")
        ended = stack.inbox.jobs.ended(job_id.lower()[:100])
        how = ended and job_work.in_words(job_work.view(stack, Waits(stack.inbox), ended, has_ended=True))
        return NothingToDo(f"Job {job_id} is not running{f': {how}' if how else ''}. {others}")
    if job.cancelled:
        return NothingToDo(
            f"Job {job.id} is cancelled already, and is finishing the object that it had begun."
        )
    return _plan(stack, job)


def apply(plan: Plan) -> Plan:
    """Returns what really was stopped, since the job has gone on meanwhile."""
    inbox, done = plan.stack.inbox, plan

    def cancelled(found: Job) -> Job:
        nonlocal done
        done = _plan(plan.stack, found)
        return replace(
            found, cancelled=True, objects=found.all_objects, total=found.total - len(done.stopped)
        )

    # Withdraw a sync's consent, or the next comparison would add the objects that it had left.
    inbox.mirrors.record(plan.job.consumer).update(lambda found: found.without_consent_of(plan.job.id))
    job = inbox.jobs[plan.job.id].update(lambda found: found if found.cancelled else cancelled(found))
    if job and not job.is_starting_tasks:
        inbox.jobs.end(job)
    done = done if job else replace(plan, ran=plan.job.all_objects, begun=0, stopped=[])
    actions.correct(done.intent)
    return done


def _plan(stack: Stack, job: Job) -> Plan:
    job, _ = wiring.job_runner(stack.inbox).noted(job)
    begun, stopped = set(job.open), []
    for number, task in stack.inbox.jobs.remaining(job):
        if number <= job.claimed or task.partition in begun:
            begun.add(task.partition)
        else:
            stopped.append(task)
    return Plan(stack, job, job.ran, len(begun), stopped)
