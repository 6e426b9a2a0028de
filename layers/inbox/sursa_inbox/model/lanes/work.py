"""A lane's work, as far as it is known without reading the lane."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.lanes.lane import Lane, WorkKind

# A debounce or a timer that ends later than this is out of the processor's sight, until the sweeper brings it in.
HORIZON = timedelta(minutes=5)


@dataclass(frozen=True)
class Work:
    consumer: str
    partition: str
    kind: WorkKind
    due: datetime
    since: datetime | None = field(default=None, compare=False)  # when the lane began to wait
    events: int = 1  # about how many wait on the lane


def work_of(lane: Lane, now: datetime) -> Work | None:
    """None if it has none in sight, if it waits for a person, or if it is leased, and so its owner's to pass on."""
    work = None if lane.is_leased(now) else lane.work(now)
    if work is None or work[0] is WorkKind.PARKED:
        return None
    if (until := lane.planned_until) and until > now + HORIZON:
        return None
    return Work(lane.consumer, lane.partition, *work, lane.stuck_since, max(lane.queued_to_run, 1))


def runnable_at(kind: WorkKind, due: datetime, state: ConsumerState) -> datetime | None:
    """None if the work waits for a person."""
    if kind is WorkKind.PARKED:
        return None
    return due if kind is WorkKind.COMMAND else state.first_call_at(due)
