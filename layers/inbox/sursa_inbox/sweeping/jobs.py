"""Starts the tasks of jobs, and notes which have run. The sweeper does this, and so does a command while it waits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.aws.queue import Queue
from sursa_inbox.aws.wake_queue import WakeQueue
from sursa_inbox.errors import Busy
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.events.stored_event import event_sort
from sursa_inbox.model.keys import object_of
from sursa_inbox.model.lanes.command import Action, Command
from sursa_inbox.model.lanes.job import MOST_OPEN, Job, Task
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors.sync_request import SyncRequest
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.deployments import deployment_in
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow
from sursa_inbox.storage.history import History
from sursa_inbox.storage.jobs import Jobs
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.sweeping.commands import leave_command
from sursa_inbox.telemetry import logger

MOST_AT_ONCE = 50
STEP = timedelta(seconds=1)
NEXT_SWEEP = timedelta(minutes=1)
STALLED_AFTER = timedelta(minutes=2)  # without a task started. Then one look in each sweep is enough.


@dataclass(frozen=True)
class JobRunner:
    jobs: Jobs
    lanes: Lanes
    events: Events
    history: History
    flags: FlagsRow
    queue: Queue
    wake_queue: WakeQueue

    def advance(self, until: datetime, only: str | None = None) -> None:
        """Start what is due now, and go on doing so until `until`, or until no job can move before then."""
        while jobs := [job for job in self.jobs.running() if only in (None, job.id)]:
            began, flags = clock.now(), self.flags.read()
            again = [self._step(job, flags) for job in jobs]
            wake = max(began + STEP, min(again))
            if max(wake, clock.now()) > until:
                return
            clock.sleep((wake - clock.now()).total_seconds())

    def open_lanes(self, job: Job) -> list[Lane]:
        """Of the objects that it has started, and that have yet to run."""
        lanes = self.lanes.of_consumer(job.consumer, list(job.open))
        if job.action is not Action.SYNC:
            return [lane for lane in lanes if not _has_run(lane, job)]
        keys = ((partition, event_sort(f"{job.id}-{number}")) for partition, number in job.open.items())
        waiting = {
            request.partition for request in self.history.read(keys) if job.consumer in request.waiting
        }
        return [lane for lane in lanes if lane.partition in waiting]

    def _step(self, read: Job, flags: ConsumerFlags) -> datetime:
        """Returns when to look again."""
        now, row = clock.now(), self.jobs[read.id]
        spec, state = (
            (deployment_in(flags) or Deployment()).specs.get(read.consumer),
            state_in(flags, read.consumer),
        )
        job, under_way = self.noted(read)
        if not job.is_starting_tasks and (job.cancelled or not job.open):
            if (
                job == read or row.change(lambda found: job if found == read else found) == job
            ) and self.jobs.end(job):
                logger.info("job_ended", job=job.id, consumer=job.consumer, ran=job.ran, parked=job.parked)
            return now + NEXT_SWEEP
        room = min(job.most_under_way(spec, state) - under_way, MOST_AT_ONCE)
        tasks = list(self._due_tasks(job, room))
        for number, task in tasks:
            job = replace(job.paced(task.weight, now), claimed=number)
        # The time is claimed first, so that two who advance one job do not double its rate.
        if job != read and row.change(lambda found: job if found == read else found) != job:
            return now
        if tasks:
            self._start_all(job, tasks)
        is_stalled = job == read and now - job.next_at > STALLED_AFTER
        if is_stalled or not state.allows_call(now) or not (under_way or job.is_starting_tasks):
            return now + NEXT_SWEEP
        if tasks or room > 0:
            return job.next_at if job.is_starting_tasks and not tasks else now
        return now + timedelta(seconds=(spec and spec.interval) or 0)

    def noted(self, job: Job) -> tuple[Job, int]:
        """With the objects that have run or parked since the last look, and how many are under way."""
        if job.began_at is None:  # format 2 counted an object as done once it was started
            job = replace(job, began_at=job.next_at, ran=job.started)
        lanes, now = self.open_lanes(job), clock.now()
        stopped = [lane for lane in lanes if lane.block and not lane.commands and not lane.is_leased(now)]
        parked = {lane.partition for lane in stopped if lane.is_parked}
        left = {lane.partition: job.open[lane.partition] for lane in lanes if lane.partition not in parked}
        if (begun := self._begun(job)) and begun not in left:  # it counts once its last task has run
            left[begun], parked = job.open[begun], parked - {begun}
        ran = job.ran + len(job.open) - len(left) - len(parked)
        return replace(job, open=left, ran=ran, parked=job.parked + len(parked)), len(lanes) - len(stopped)

    def _begun(self, job: Job) -> str | None:
        """The object of which some tasks have started, and others not."""
        if not (job.open and job.is_starting_tasks) or job.action is not Action.REPLAY:
            return None
        _, following = next(self.jobs.remaining(job))
        return following.partition if following.partition in job.open else None

    def _due_tasks(self, job: Job, room: int) -> Iterator[tuple[int, Task]]:
        if not job.is_starting_tasks or job.next_at > clock.now():
            return
        objects, room = set(job.open), min(room, MOST_OPEN - len(job.open))
        for number, task in self.jobs.remaining(job):
            room -= task.partition not in objects
            if (
                number > job.total
                or (room < 0 and task.partition not in objects)
                or job.next_at > clock.now()
            ):
                return
            yield number, task
            objects.add(task.partition)
            job = job.paced(task.weight, clock.now())

    def _start_all(self, job: Job, tasks: list[tuple[int, Task]]) -> None:
        """Starting a task twice does no harm, so the count is written afterwards."""
        started = []
        try:
            for number, task in tasks:
                self._start(job, number, task)
                started.append((task.partition, number))
        except Busy:  # a lane is full of commands, so the rest are tried again
            pass
        finally:
            partitions = list(dict.fromkeys(task.partition for _, task in tasks))
            if job.action is Action.SYNC:
                self.queue.notify_all(partitions)
            else:
                self.wake_queue.wake(job.consumer, partitions)

        def noted(found: Job) -> Job:
            new = {partition: number for partition, number in started if number > found.started}
            return replace(found, started=max([found.started, *new.values()]), open=found.open | new)

        self.jobs[job.id].update(noted)

    def _start(self, job: Job, number: int, task: Task) -> None:
        if job.action is not Action.SYNC:
            command = Command(f"{job.id}/{number}", job.action, task.events)
            leave_command(self.lanes, task.partition, job.consumer, command)
        elif subject := object_of(task.partition):
            request = SyncRequest(
                job.changes_only, task.mark, job.id if job.changes_only else None, task.unlisted
            )
            self.events.add(request.stored(f"{job.id}-{number}", job.consumer, subject, clock.now()))


def _has_run(lane: Lane, job: Job) -> bool:
    """Events that have happened since are not the job's, and may never stop coming."""
    if any(command.name == job.id for command in lane.commands):
        return False
    return lane.backlog is None or (lane.backlog.start > (job.began_at or job.next_at) and not lane.is_bulk)
