"""How long a call waited and ran."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import CallTime, StoredEvent
from sursa_inbox.model.lanes.lane import Lane

NOTICEABLE = timedelta(milliseconds=20)  # a shorter wait for a process is only the lock's


@dataclass(frozen=True)
class Stopwatch:
    started: datetime
    ended: datetime
    for_process: timedelta
    events: int

    def of(self, event: StoredEvent, lane: Lane, spec: Spec) -> CallTime:
        """`lane` is as it was before the claim."""
        return CallTime(
            _milliseconds(self.started - _due_at(event, lane, spec)),
            _milliseconds(self.ended - self.started),
            _milliseconds(self.for_process) if self.for_process >= NOTICEABLE else 0,
            self.events,
        )


def _due_at(event: StoredEvent, lane: Lane, spec: Spec) -> datetime:
    """The pause before a retry, a timer's wait and a debounce are on purpose, and so do not count."""
    if (attempts := lane.attempts.get(event.id)) and attempts.retry_at:
        return attempts.retry_at
    if event.origin:
        return event.created_at
    if lane.stuck_since and (spec.name in event.reruns or spec.debounce_of(event.type)):
        return max(lane.stuck_since, event.received_at)
    return event.received_at


def _milliseconds(span: timedelta) -> int:
    return max(round(span.total_seconds() * 1000), 0)
