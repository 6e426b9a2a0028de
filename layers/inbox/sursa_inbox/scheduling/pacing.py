"""Starts the tasks of jobs at their rate. The sweeper does this, and so does a command while it waits."""

from dataclasses import replace
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.errors import Busy
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.job import Job, Task
from sursa_inbox.scheduling.tasks import start
from sursa_inbox.telemetry import logger

LONGEST_QUEUE = 50  # past this the processors are behind, and live events would wait too
MOST_AT_ONCE = 50
STEP = timedelta(seconds=1)


def advance_jobs(inbox: Inbox, until: datetime, only: str | None = None) -> None:
    """Start what is due now, and go on doing so until `until` or the last job's end."""
    while jobs := [job for job in inbox.jobs.running() if only in (None, job.id)]:
        began = clock.now()
        due = [job for job in jobs if job.next_at <= began]
        if due and inbox.queue.length() <= LONGEST_QUEUE:
            ended = [job for job in due if not _advance(inbox, job)]
            if ended == jobs:
                return
        wake = max(began + STEP, min(job.next_at for job in jobs))
        if max(wake, clock.now()) > until:
            return
        clock.sleep((wake - clock.now()).total_seconds())


def _advance(inbox: Inbox, job: Job) -> bool:
    """Whether the job goes on. Starting a task twice does no harm, so the count is written afterwards."""
    paced, tasks = job, list[tuple[int, Task]]()
    for number, task in inbox.jobs.remaining(job):
        tasks.append((number, task))
        paced = paced.paced(task.weight, clock.now())
        if paced.next_at > clock.now() or len(tasks) == MOST_AT_ONCE:
            break
    row = inbox.jobs[job.id]
    # The time is claimed first, so that two who advance one job do not double its rate.
    if row.change(lambda found: paced if found == job else found) != paced:
        return True
    try:
        for number, task in tasks:
            start(inbox, job, number, task)
    except Busy:  # a lane is full of commands; these tasks are tried again
        return True
    finally:
        inbox.queue.notify_all(task.partition for _, task in tasks)
    started = tasks[-1][0] if tasks else job.total
    if started < job.total:
        row.update(lambda found: replace(found, started=max(found.started, started)))
        return True
    row.change(lambda _: None)
    logger.info("job_handed_over", job=job.id, action=job.action, consumer=job.consumer, objects=job.total)
    return False
