"""Starts the tasks of jobs at their rate. The sweeper does this, and so does a command while it waits."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.aws.queue import Queue
from sursa_inbox.aws.wake_queue import WakeQueue
from sursa_inbox.errors import Busy
from sursa_inbox.model.keys import object_of
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.job import Job, Task
from sursa_inbox.model.mirrors.sync_request import SyncRequest
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.jobs import Jobs
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.sweeping.commands import leave_command
from sursa_inbox.telemetry import logger

MOST_AT_ONCE = 50
STEP = timedelta(seconds=1)


@dataclass(frozen=True)
class JobRunner:
    jobs: Jobs
    lanes: Lanes
    events: Events
    queue: Queue
    wake_queue: WakeQueue

    def advance(self, until: datetime, only: str | None = None) -> None:
        """Start what is due now, and go on doing so until `until` or the last job's end."""
        while jobs := [job for job in self.jobs.running() if only in (None, job.id)]:
            began = clock.now()
            due = [job for job in jobs if job.next_at <= began]
            if due:
                ended = [job for job in due if not self._start_due_tasks(job)]
                if ended == jobs:
                    return
            wake = max(began + STEP, min(job.next_at for job in jobs))
            if max(wake, clock.now()) > until:
                return
            clock.sleep((wake - clock.now()).total_seconds())

    def _start_due_tasks(self, job: Job) -> bool:
        """Whether the job goes on. Starting a task twice does no harm, so the count is written afterwards."""
        paced, tasks = job, list[tuple[int, Task]]()
        for number, task in self.jobs.remaining(job):
            tasks.append((number, task))
            paced = paced.paced(task.weight, clock.now())
            if paced.next_at > clock.now() or len(tasks) == MOST_AT_ONCE:
                break
        row = self.jobs[job.id]
        # The time is claimed first, so that two who advance one job do not double its rate.
        if row.change(lambda found: paced if found == job else found) != paced:
            return True
        try:
            for number, task in tasks:
                self._start(job, number, task)
        except Busy:  # a lane is full of commands; these tasks are tried again
            return True
        finally:
            partitions = [task.partition for _, task in tasks]
            if job.action is Action.SYNC:
                self.queue.notify_all(partitions)
            else:
                self.wake_queue.wake(job.consumer, partitions)
        started = tasks[-1][0] if tasks else job.total
        if started < job.total:
            row.update(lambda found: replace(found, started=max(found.started, started)))
            return True
        row.change(lambda _: None)
        logger.info(
            "job_handed_over", job=job.id, action=job.action, consumer=job.consumer, objects=job.total
        )
        return False

    def _start(self, job: Job, number: int, task: Task) -> None:
        if job.action is not Action.SYNC:
            command = Command(f"{job.id}/{number}", job.action, task.events)
            leave_command(self.lanes, task.partition, job.consumer, command)
        elif subject := object_of(task.partition):
            request = SyncRequest(
                job.changes_only, task.mark, job.id if job.changes_only else None, task.unlisted
            )
            self.events.add(request.stored(f"{job.id}-{number}", job.consumer, subject, clock.now()))
