"""A lane's work, as far as it is known without reading the lane."""

from dataclasses import dataclass, field
from datetime import datetime

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.lanes.lane import WorkKind


@dataclass(frozen=True)
class Work:
    consumer: str
    partition: str
    kind: WorkKind
    due: datetime
    since: datetime | None = field(default=None, compare=False)  # when the lane began to wait
    events: int = 1  # about how many wait on the lane


def runnable_at(kind: WorkKind, due: datetime, state: ConsumerState) -> datetime | None:
    """None if the work waits for a person."""
    if kind is WorkKind.PARKED:
        return None
    return due if kind is WorkKind.COMMAND else state.first_call_at(due)
