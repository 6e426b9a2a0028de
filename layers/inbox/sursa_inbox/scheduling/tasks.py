"""Planning a job, and starting one of its tasks."""

import json
from collections.abc import Sequence
from dataclasses import replace
from secrets import token_hex

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.command import Action, Command
from sursa_inbox.model.envelope import read_body
from sursa_inbox.model.job import Job, Task
from sursa_inbox.model.keys import digest, object_of, stamp
from sursa_inbox.model.stored_event import Source, State, stored_event_of


def submit(inbox: Inbox, action: Action, consumer: str, tasks: Sequence[Task], rate: float) -> Job:
    """Store a job, unless the same one is running."""
    fingerprint = digest(repr((action, consumer, list(tasks))))[:16]
    if same := next((job for job in inbox.jobs.running() if job.fingerprint == fingerprint), None):
        return same
    job = Job(new_id(action), action, consumer, rate, len(tasks), fingerprint, clock.now())
    inbox.jobs.add(job, tasks)
    return job


def start(inbox: Inbox, job: Job, number: int, task: Task) -> None:
    """Write the task where the processor will find it. The caller sends the notice."""
    if job.action is Action.SYNC:
        _request_sync(inbox, f"{job.id}-{number}", job.consumer, task.partition)
    else:
        leave_command(
            inbox, task.partition, job.consumer, Command(f"{job.id}/{number}", job.action, task.events)
        )


def leave_command(inbox: Inbox, partition: str, consumer: str, command: Command) -> None:
    """This makes the lane due, so the command is carried out even if no notice is sent."""
    inbox.lanes.change(inbox.lanes.get(partition, consumer), lambda lane: lane.commanded(command))


def new_id(action: Action) -> str:
    return f"{action}-{token_hex(4)}"


def _request_sync(inbox: Inbox, name: str, mirror: str, partition: str) -> None:
    """A row that waits for this mirror alone, and so gets the retries and the outcome of any event."""
    subject, now = object_of(partition), clock.now()
    assert subject is not None
    fields = {"id": name, "type": f"{subject[0]}.sync", "created_at": stamp(now)}
    body = json.dumps(fields | {"object": {"type": subject[0], "id": subject[1]}}).encode()
    record = stored_event_of(read_body(body, now), body, Source.SYNC, now)
    inbox.events.add(replace(record, state=State.NEW, offered=True, waiting=frozenset({mirror})))
