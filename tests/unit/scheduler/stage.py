"""What the scheduler's tests put on stage: consumers, events, lanes, and a record of each call."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.lanes.work import Work

START = datetime(2026, 1, 1, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def elapsed(time):
    return (time - START).total_seconds()


@dataclass
class App:
    """A consumer, how its handler behaves, and what the table has on it."""

    spec: Spec
    takes: float = 0.05
    fails: float = 0  # the share of its calls
    holds_for: float | None = None  # its first call asks that the whole consumer wait
    body: int = 1000
    loaded: bool = True
    state: ConsumerState = field(default_factory=ConsumerState)
    leased_elsewhere: bool = False
    inherited_until: float = 0  # when the call of the lease's last holder ends
    last_call_at: datetime | None = None
    next_probe_at: datetime | None = None


def app(name="app", *, timeout=30, interval=None, concurrency=None, size=None, wait=0, **behaviour):
    limits = {"interval": interval, "concurrency": concurrency, "batch_size": size, "batch_wait": wait}
    return App(Spec(name, "skip", ("*",), timeout, timedelta(days=3), **limits), **behaviour)


@dataclass(eq=False)
class Event:
    partition: str
    stored_at: datetime
    done: set[str] = field(default_factory=set)
    filed_at: datetime | None = None


@dataclass(eq=False)
class Lane:
    consumer: str
    partition: str
    events: list[Event] = field(default_factory=list)
    kind: WorkKind = WorkKind.LIVE
    due: datetime = START
    has_command: bool = False
    leased_until: datetime | None = None
    known_at: datetime | None = None  # when the scheduler last heard of it

    @property
    def work(self):
        if not (self.events or self.has_command):
            return None
        kind = WorkKind.COMMAND if self.has_command else self.kind
        due = max(self.due, self.leased_until or self.due)
        return Work(self.consumer, self.partition, kind, due, events=max(len(self.events), 1))


@dataclass(eq=False)
class Call:
    number: int
    spec: Spec
    claimed_at: datetime
    parts: list[tuple[Lane, list[Event]]] = field(default_factory=list)
    size: int = 0
    read_at: datetime | None = None
    asked_at: datetime | None = None  # to start
    started_at: datetime | None = None
    stop_at: datetime | None = None
    replied_at: datetime | None = None
    succeeded: bool = False
    hold_until: datetime | None = None
    renewing: bool = False

    @property
    def events(self):
        return [event for _, events in self.parts for event in events]


@dataclass(eq=False)
class Lease:
    ends: datetime
    paced_until: datetime | None = None
