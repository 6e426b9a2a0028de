"""What the scheduler asks for. Each docstring names the news that must follow, even after an error."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.messages import Notice, Received, Slot, WakeUp
from sursa_inbox.scheduler.news import Candidate

# The queues


@dataclass(frozen=True, slots=True)
class Receive:
    """MessagesCame"""

    slot: Slot
    seconds: int


@dataclass(frozen=True, slots=True)
class Delete:
    """MessagesDeleted"""

    slot: Slot
    receipts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Send:
    """Nothing. It goes by the standard queue."""

    message: Notice | WakeUp


@dataclass(frozen=True, slots=True)
class Forward:
    """Nothing. The messages go to the other queue, whose slots may be free."""

    messages: tuple[Received, ...]
    to: Slot


@dataclass(frozen=True, slots=True)
class FinishImports:
    """ImportsEnded. Lambda would freeze them with the invocation's end."""


# Objects


@dataclass(frozen=True, slots=True)
class ReadObjects:
    """EventRead or ObjectDone for each. With a partition goes the time before which held events are released."""

    objects: tuple[tuple[str, datetime | None], ...]


@dataclass(frozen=True, slots=True)
class FileEvent:
    """EventRead for the object's next event, or ObjectDone. The event waits for each consumer without a result."""

    partition: str
    handle: Any
    ended: tuple[str, ...]  # the consumers whose calls on it have ended
    go_on: bool = True  # False if there is no time to read the object's next event


# Lanes


@dataclass(frozen=True, slots=True)
class ListLanes:
    """LanesListed"""

    consumer: str
    named: tuple[str, ...] = ()  # these are read themselves, since the index lags
    kinds: tuple[WorkKind, ...] | None = None  # None: all, and from the start
    centre: datetime | None = None  # list those that are due nearest to this, and not the oldest
    page: int | None = None  # only for a probe: how many to list, including those listed before


@dataclass(frozen=True, slots=True)
class OpenLanes:
    """LanesReturned. It finishes what needs no call."""

    consumer: str
    partitions: tuple[str, ...]
    with_commands: bool  # only the holder of the consumer's lease carries them out


# Calls


@dataclass(frozen=True, slots=True)
class Claim:
    """Claimed or CallEnded, after LanesReturned for the lanes that are left out."""

    call: int
    spec: Spec
    lanes: tuple[tuple[Candidate, int], ...]  # each with the most events that it may put in
    is_probe: bool = False


@dataclass(frozen=True, slots=True)
class Recheck:
    """Rechecked"""

    handle: Any


@dataclass(frozen=True, slots=True)
class Start:
    """Replied, and for a consumer with a rate first Started."""

    handle: Any
    not_after: datetime
    stop_at: datetime


@dataclass(frozen=True, slots=True)
class Extend:
    """Nothing. It moves the time at which a running handler is stopped."""

    handle: Any
    stop_at: datetime


@dataclass(frozen=True, slots=True)
class Renew:
    """Renewed"""

    handle: Any


@dataclass(frozen=True, slots=True)
class Record:
    """LanesReturned and CallEnded. The claim of a call that never started is withdrawn."""

    handle: Any
    split: bool = False  # its events could not be read again in time, so the next batch is half as large


# A consumer's lease


@dataclass(frozen=True, slots=True)
class TakeLease:
    """LeaseHeld or LeaseNotHeld. If another invocation holds it, that one is told of the lanes."""

    consumer: str
    lanes: tuple[str, ...]
    interval: float | None


@dataclass(frozen=True, slots=True)
class KeepLease:
    """LeaseHeld or LeaseNotHeld"""

    consumer: str
    handle: Any
    calls_soon: bool  # a paced call is near


@dataclass(frozen=True, slots=True)
class Attend:
    """Nothing. It notes for `status` that an old backlog is being worked through, which no lease shows."""

    consumer: str


@dataclass(frozen=True, slots=True)
class Release:
    """Part of `Leave`, and no instruction itself: what the lease's next holder must know."""

    handle: Any
    last_call_at: datetime | None
    next_probe_at: datetime | None
    probes: int
    running: tuple[str, ...]  # a lane of each call that goes on
    has_backlog: bool


@dataclass(frozen=True, slots=True)
class Leave:
    """Left. It lets go of a consumer, and sends a wake-up for what remains."""

    consumer: str
    release: Release | None
    wake_at: datetime | None
    lanes: tuple[str, ...]
    # The index has these lanes by then, so any wake-up between that and `wake_at` will do.
    listed_from: datetime


Instruction = (
    Receive
    | Delete
    | Send
    | Forward
    | FinishImports
    | ReadObjects
    | FileEvent
    | ListLanes
    | OpenLanes
    | Claim
    | Recheck
    | Start
    | Extend
    | Renew
    | Record
    | TakeLease
    | KeepLease
    | Attend
    | Leave
)
