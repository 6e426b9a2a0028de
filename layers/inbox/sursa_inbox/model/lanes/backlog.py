"""What a lane knows of the events that wait for it. The events' own rows say which they are."""

from dataclasses import dataclass, field
from datetime import datetime

from sursa_inbox.model.events.order import OrderKey


@dataclass(frozen=True)
class Burst:
    event: str  # the newest of a debounced handler's, which has superseded the others
    began: datetime  # when the first was received


@dataclass(frozen=True)
class Backlog:
    start: datetime  # no older event waits
    end: OrderKey | None = None  # no newer one does. Without an id, it is only a time.
    since: datetime | None = None  # when the lane began to wait
    ready_at: datetime | None = None  # its place in the consumer's queue
    events: int = 0  # about how many
    bulk: bool = False  # it is all a job's work
    batch_limit: int | None = None  # after a setback in a batch, the most events in its next
    burst: Burst | None = None
    # The id of its oldest event, if known. It saves the operator's commands a query.
    first: str | None = field(default=None, compare=False)
