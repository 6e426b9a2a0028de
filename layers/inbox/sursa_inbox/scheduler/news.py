"""What the scheduler is told. A `handle` is the worker's own object, which the scheduler only hands back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.model.messages import Received


@dataclass(frozen=True, slots=True)
class MessagesCame:
    messages: tuple[Received, ...]
    polled: bool = False  # Lambda deletes only those with which it invoked the function
    failed: bool = False


@dataclass(frozen=True, slots=True)
class MessagesDeleted:
    pass


@dataclass(frozen=True, slots=True)
class ConsumersRead:
    at: datetime
    specs: Mapping[str, Spec] = field(default_factory=dict)  # as the table has them
    states: Mapping[str, ConsumerState] = field(default_factory=dict)
    loaded: frozenset[str] = frozenset()  # this instance can call them
    outdated: bool = False  # newer code has run


@dataclass(frozen=True, slots=True)
class ImportsEnded:
    pass


# Objects


@dataclass(frozen=True, slots=True)
class Candidate:
    """A lane whose next event can run."""

    work: Work
    handle: Any = None
    batch_limit: int | None = None
    is_large: bool = False  # that event's body is in S3


@dataclass(frozen=True, slots=True)
class EventRead:
    """An object's oldest new event, with an offer for each consumer that could run it at once."""

    partition: str
    handle: Any
    offers: tuple[Candidate, ...] = ()
    has_more: bool = False
    file_by: datetime | None = None  # a consumer without an offer needs it on its lane by then


@dataclass(frozen=True, slots=True)
class ObjectDone:
    partition: str
    again: bool = False  # it has changed, or has more events than were listed


# Lanes


@dataclass(frozen=True, slots=True)
class LanesFiled:
    """This invocation has left work on these lanes."""

    works: tuple[Work, ...]


@dataclass(frozen=True, slots=True)
class LanesListed:
    consumer: str
    works: tuple[Work, ...] = ()
    more: Mapping[WorkKind, datetime] = field(default_factory=dict)  # from when the lanes not listed are due


@dataclass(frozen=True, slots=True)
class Closed:
    """A lane on which nothing can run now."""

    partition: str
    work: Work | None = None  # what is left. None also if it is another invocation's to pass on.
    progressed: bool = True
    failed: bool = False  # an error has left it in an unknown state, so its work counts as it was
    was_taken: bool = False  # by another invocation
    file_before: datetime | None = None  # it waits for its object's new events, and for held ones before then


@dataclass(frozen=True, slots=True)
class LanesReturned:
    """From an opening or from a call."""

    consumer: str
    ready: tuple[Candidate, ...] = ()
    closed: tuple[Closed, ...] = ()

    @classmethod
    def of(cls, consumer: str, lanes: Sequence[Candidate | Closed]) -> "LanesReturned":
        ready = tuple(each for each in lanes if isinstance(each, Candidate))
        return cls(consumer, ready, tuple(each for each in lanes if isinstance(each, Closed)))


# Calls


@dataclass(frozen=True, slots=True)
class Claimed:
    consumer: str
    call: int
    handle: Any
    partition: str  # of one of its lanes
    read_at: datetime  # of its events and of the pauses
    lease_ends: datetime
    size: int = 0  # of its bodies


@dataclass(frozen=True, slots=True)
class Rechecked:
    consumer: str
    call: int
    read_at: datetime | None  # None if an event has been erased or cancelled, or could not be read


@dataclass(frozen=True, slots=True)
class Started:
    consumer: str
    call: int
    at: datetime


@dataclass(frozen=True, slots=True)
class Renewed:
    consumer: str
    call: int
    lease_ends: datetime | None  # None if that failed


@dataclass(frozen=True, slots=True)
class Replied:
    """The handler has ended, or was never started."""

    consumer: str
    call: int


@dataclass(frozen=True, slots=True)
class HoldAsked:
    """The whole consumer is to wait. It comes ahead of `Replied`, which may wait for the handler's process."""

    consumer: str
    call: int
    until: datetime


@dataclass(frozen=True, slots=True)
class CallEnded:
    """All is recorded, or nothing was claimed."""

    consumer: str
    call: int
    succeeded: bool = False
    called: bool = True  # False if it has tried nothing, so that a probe is still owed


# A consumer's lease


@dataclass(frozen=True, slots=True)
class LeaseHeld:
    consumer: str
    handle: Any
    ends: datetime
    last_call_at: datetime | None = None  # these three as the last holder left them
    next_probe_at: datetime | None = None
    probes: int = 0
    paced_until: datetime | None = None  # after a crash, the next holder takes this for the last call
    inherited_calls: int = 0  # an earlier holder's, which are still running
    must_list: bool = False
    requests: tuple[str, ...] = ()  # the lanes that others have named
    has_backlog: bool = False  # the last holder left due lanes


@dataclass(frozen=True, slots=True)
class LeaseNotHeld:
    consumer: str
    may_be_kept: bool = False  # a check has failed, so it lasts as long as it did


@dataclass(frozen=True, slots=True)
class Left:
    consumer: str
    handed_over: bool = False  # the next holder counts the calls that are running


News = (
    MessagesCame
    | MessagesDeleted
    | ConsumersRead
    | ImportsEnded
    | EventRead
    | ObjectDone
    | LanesFiled
    | LanesListed
    | LanesReturned
    | Claimed
    | Rechecked
    | Started
    | Renewed
    | Replied
    | HoldAsked
    | CallEnded
    | LeaseHeld
    | LeaseNotHeld
    | Left
)
