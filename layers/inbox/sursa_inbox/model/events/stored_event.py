"""An event as the table keeps it, and every transition between its states."""

import json
from dataclasses import dataclass, field, replace
from datetime import datetime
from enum import StrEnum
from hashlib import sha256
from typing import Self

from sursa_inbox.model.events.envelope import Envelope, Unreadable, read_version
from sursa_inbox.model.events.order import OrderKey
from sursa_inbox.model.keys import key, object_key, stamp

RETIRED = "the consumer was retired"  # the note on what `retire` skips
UNLOADED = "*"  # stands for the consumers of modules that fail to import, whose names nobody knows
CORRECTION = "tie-"  # starts the id of a rerun that corrects a tie
ERASED = "the event was erased"
SKIPPED = "an operator skipped it"
REMEMBERED_RUNS = 4  # before the last, for each consumer


class Source(StrEnum):
    DELIVERY = "delivery"
    FEED = "feed"
    SYNC = "sync"  # no event, but an operator's request that a mirror look at an object


class State(StrEnum):
    NEW = "new"  # the processor has not dispatched it yet
    HELD = "held"  # from the feed, until its whole window is read
    WAIT = "wait"  # it waits in the backlog of one or more lanes
    CLOSED = "closed"
    WITHHELD = "withheld"  # in the feed, with no proof that the endpoint may see it
    UNREADABLE = "unreadable"
    TEST = "test"


OPEN = (State.NEW, State.HELD, State.WAIT)
# The one transition that is made without reading the event: its whole window has been read.
RELEASE_FROM, RELEASE_TO = State.HELD, State.NEW


class Outcome(StrEnum):
    DONE = "done"
    LATE = "late"
    SKIPPED = "skipped"
    EXPIRED = "expired"
    SUPERSEDED = "superseded"  # by a newer event of its debounced handler
    CANCELLED = "cancelled"  # by an `unless`


@dataclass(frozen=True)
class CallTime:
    """Of one attempt, in milliseconds."""

    waited: int  # from when it was due until its handler started
    ran: int
    for_process: int = 0  # the part of `waited` in which the instance had no process for it
    events: int = 1  # that shared the call


@dataclass(frozen=True)
class Failure:
    at: datetime
    message: str
    time: CallTime | None = None


@dataclass(frozen=True)
class Result:
    """What became of an event for one consumer."""

    outcome: Outcome
    at: datetime
    attempts: int = 0
    order: str | None = None
    note: str | None = None
    rerun: str | None = None
    failures: tuple[Failure, ...] = ()
    by: str | None = None  # the event that superseded or cancelled it
    steps: tuple[str, ...] = ()  # the names of the steps that finished
    time: CallTime | None = None  # of the attempt that succeeded
    # Only an event's row has these two.
    run: int = 1  # each replay or correction is the next
    earlier: tuple["Result", ...] = ()

    def without_text(self) -> Self:
        """Without what may quote the event."""
        return replace(self, failures=(), steps=(), earlier=tuple(map(Result.without_text, self.earlier)))

    def after(self, last: "Result | None") -> Self:
        """As the run that follows `last`, unless it is the same one, written again."""
        if last is None:
            return self
        if (last.at, last.rerun) == (self.at, self.rerun):
            return replace(self, run=last.run, earlier=last.earlier)
        return replace(self, run=last.run + 1, earlier=last.runs[-REMEMBERED_RUNS:])

    @property
    def runs(self) -> tuple["Result", ...]:
        """Oldest first, and this one last."""
        return *self.earlier, replace(self, earlier=())


@dataclass(frozen=True)
class TimerState:
    due: datetime
    set_at: datetime
    result: Result | None = None


@dataclass(frozen=True)
class StoredEvent:
    partition: str
    sort: str
    id: str
    type: str
    created_at: datetime
    received_at: datetime
    source: Source
    state: State
    body: bytes | None = field(default=None, repr=False)
    in_s3: bool = False
    sequence: int | None = None
    object_version: int | None = None  # from its data, and kept only as long as that
    rank: int = 0
    delivered: bool = False
    reason: str | None = None
    erased: bool = False
    offered: bool = False  # the set of recipients is fixed, so a consumer added later does not get it
    waiting: frozenset[str] = frozenset()
    results: dict[str, Result] = field(default_factory=dict)
    reruns: dict[str, str] = field(default_factory=dict)  # per waiting consumer: the replay or correction
    version: str = ""
    timers: dict[tuple[str, str], TimerState] = field(default_factory=dict)  # by consumer and name
    trace: str | None = None  # X-Ray's header, of the invocation that stored it
    origin: "StoredEvent | None" = field(default=None, repr=False)  # only in a `timer_run`

    @property
    def key(self) -> tuple[str, str]:
        return self.partition, self.sort

    @property
    def order_key(self) -> OrderKey:
        return OrderKey(self.id, self.created_at, self.sequence, self.object_version)

    def awaits(self, consumer: str) -> bool:
        """Whether the event waits for the consumer, or may yet be given to it."""
        return consumer in self.waiting or not (self.offered or consumer in self.results)

    def dispatch_id(self, consumer: str) -> str:
        """Identifies one dispatch of this event: the same across retries, another for each rerun."""
        return f"{self.id} {self.received_at.timestamp()} {self.reruns.get(consumer, '')}"

    def with_results(self, results: dict[str, Result]) -> Self:
        merged = self.results | {name: each.after(self.results.get(name)) for name, each in results.items()}
        if self.erased:
            merged = {name: result.without_text() for name, result in merged.items()}
        reruns = {name: rerun for name, rerun in self.reruns.items() if name not in results}
        return replace(self, results=merged, waiting=self.waiting - set(results), reruns=reruns)

    def withheld(self, reason: str) -> Self:
        """From the feed, with no proof that the endpoint may see it: only its envelope is kept."""
        return replace(self, state=State.WITHHELD, body=None, object_version=None, reason=reason)

    def with_delivery(self, delivery: Self) -> Self:
        """The event after a delivery with its id. Unchanged if that is a mere duplicate."""
        if self.delivered or delivery.state is not State.NEW:
            return self
        if self.state is State.WITHHELD:
            return self if self.erased else delivery
        # It came from the feed. The lanes must learn its sequence, so it is new again.
        return replace(self, state=State.NEW, sequence=delivery.sequence, delivered=True)

    def dispatched(self, results: dict[str, Result], waiting: frozenset[str], *, offered: bool) -> Self:
        """Each consumer has a result, or is among those that the event waits for."""
        state = State.WAIT if waiting else State.CLOSED
        return replace(self.with_results(results), offered=offered, waiting=waiting, state=state)

    def offered_again(self) -> Self:
        """It was kept for a module that had not imported, and the consumers have changed since."""
        return (
            replace(self, state=State.NEW) if self.state is State.WAIT and UNLOADED in self.waiting else self
        )

    def finished_by(self, consumer: str, result: Result) -> Self:
        """A consumer that it waited for has a result. It closes with the last of them."""
        if consumer not in self.waiting:
            return self
        event = self.with_results({consumer: result})
        return (
            replace(event, state=State.CLOSED) if event.state is State.WAIT and not event.waiting else event
        )

    def without_content(self) -> Self:
        """Erased. The id stays, so that the event cannot come in again."""
        timers = {
            name: replace(
                each, result=(each.result or Result(Outcome.SKIPPED, each.set_at, note=ERASED)).without_text()
            )
            for name, each in self.timers.items()
        }
        return replace(self, erased=True, body=None, object_version=None, timers=timers).with_results({})

    def reopened(self, consumer: str, rerun: str) -> Self:
        """A replay or a tie correction makes it wait for the consumer again, unless that rerun has run."""
        if consumer in self.results and self.results[consumer].rerun == rerun:
            return self
        return replace(
            self,
            state=self.state if self.state in OPEN else State.WAIT,
            waiting=self.waiting | {consumer},
            reruns=self.reruns | {consumer: rerun},
        )

    @property
    def all_results(self) -> list[tuple[str, Result]]:
        """With their consumers: those of earlier runs and of timers too."""
        fired = ((consumer, each.result) for (consumer, _), each in self.timers.items() if each.result)
        return [*((name, run) for name, result in self.results.items() for run in result.runs), *fired]

    # Timers

    @property
    def is_kept_for_a_timer(self) -> bool:
        return any(each.result is None for each in self.timers.values())

    @property
    def is_unfinished(self) -> bool:
        return self.state in OPEN or self.is_kept_for_a_timer

    def timers_of(self, consumer: str) -> dict[str, TimerState]:
        return {name: state for (owner, name), state in self.timers.items() if owner == consumer}

    def may_yet_set(self, consumer: str, name: str) -> bool:
        return self.state is State.NEW and not self.offered and (consumer, name) not in self.timers

    def with_timer(self, consumer: str, name: str, state: TimerState) -> Self:
        return replace(self, timers=self.timers | {(consumer, name): state})

    def with_timers_of(self, other: Self) -> Self:
        return self if self.erased else replace(self, timers=other.timers | self.timers)

    def with_timer_result(self, consumer: str, name: str, result: Result) -> Self:
        if (state := self.timers.get((consumer, name))) is None or state.result:
            return self
        return self.with_timer(consumer, name, replace(state, result=result))

    def timer_run(self, consumer: str, name: str) -> Self:
        """A timer as its lane sees it: an event of its due time, with an id of its own. It is never stored."""
        state = self.timers.get((consumer, name))
        return replace(
            self,
            id=run_id(self.id, name),
            created_at=state.due if state else self.created_at,
            waiting=frozenset([consumer] if state and state.result is None else []),
            results={},
            reruns={},
            origin=self,
        )


def run_id(event_id: str, timer: str) -> str:
    """No event's key has an "@"."""
    return f"{event_id}@{timer}"


def split_run_id(run: str) -> tuple[str, str | None]:
    """The event, and the timer if it is one."""
    event_id, _, timer = run.partition("@")
    return event_id, timer or None


def event_sort(run: str) -> str:
    """The sort key of the row of an event or of its timer, since one row holds both."""
    return f"event#{run.partition('@')[0]}"


def stored_event_of(
    envelope: Envelope | Unreadable, body: bytes, source: Source, now: datetime
) -> StoredEvent:
    delivered = source is Source.DELIVERY
    if isinstance(envelope, Unreadable):
        # Under a key of its own, so that the same id can still come in whole.
        fingerprint = sha256(body).hexdigest()[:32]
        name = key(envelope.id or f"unreadable_{fingerprint}")
        partition = object_key(*envelope.object) if envelope.object else f"alone#{name}"
        sort = f"unreadable#{fingerprint}"
        record = StoredEvent(partition, sort, name, "-", now, now, source, State.UNREADABLE, body)
        return replace(record, reason=envelope.reason, delivered=delivered)
    name, sequence = key(envelope.id), envelope.sequence if delivered else None
    # From the body, which lacks what the endpoint may not see. A delivery's sequence spares reading it again.
    version = read_version(body, envelope.object[0]) if envelope.object and sequence is None else None
    return StoredEvent(
        envelope.partition,
        f"test#{name}" if envelope.test else event_sort(name),
        name,
        key(envelope.type),
        envelope.created_at,
        now,
        source,
        State.TEST if envelope.test else State.NEW if delivered else State.HELD,
        body,
        sequence=sequence,
        object_version=version,
        delivered=delivered,
    )


def envelope_body(event_id: str, event_type: str, created_at: datetime, subject: tuple[str, str]) -> bytes:
    """A body with no data, which is all that a mirror needs."""
    fields = {"id": event_id, "type": event_type, "created_at": stamp(created_at)}
    return json.dumps(fields | {"object": {"type": subject[0], "id": subject[1]}}).encode()
