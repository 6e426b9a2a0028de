"""Test a consumer with no AWS: `run(consumer, [make_event("card.updated")])`."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.consumers.context import Context
from sursa_inbox.errors import InboxError
from sursa_inbox.model.decision import Circumstances, Finish, Run, decide, idempotency_key
from sursa_inbox.model.envelope import read_fields
from sursa_inbox.model.event import Event
from sursa_inbox.model.lane import Lane
from sursa_inbox.model.order import Order
from sursa_inbox.model.stored_event import (
    CORRECTION,
    Outcome,
    Source,
    State,
    StoredEvent,
    event_sort,
    stored_event_of,
)

__all__ = ["Ran", "make_event", "run"]

_START = datetime(2026, 1, 1, tzinfo=UTC)
_made = count(1)


@dataclass(frozen=True)
class Ran:
    """What became of one event: `done`, `late` (skipped as such), `duplicate`, or `unwanted` by any mask.

    Sursa's test event is `test`, and one that is dated over 5 minutes ahead is `unreadable`. Neither runs.
    """

    event: Event
    outcome: str
    order: Order | None = None


def make_event(type: str, object_id: str | None = "c1", **fields: Any) -> Event:
    """An event that is newer than every one made before. `fields` replace those of Sursa's body."""
    number, object_type = next(_made), type.partition(".")[0]
    body = {
        "id": f"evt_{uuid4().hex}",
        "type": type,
        "created_at": _START + timedelta(seconds=number),
        "org_id": 1,
        "sequence": number,
        "object": object_id and {"type": object_type, "id": object_id},
        "data": {object_type: {"id": object_id}},
    }
    return Event.from_body(json.dumps(body | fields, default=str))


def run(
    consumer: Consumer,
    events: Iterable[Event],
    *,
    source: str = "delivery",
    attempt: int = 1,
    replay: str | None = None,
    objects: Mapping[str, dict[str, Any]] | None = None,
) -> list[Ran]:
    """Hand over the events as if they arrived in this order, by the inbox's rules on duplicates and lateness.

    An event without a `sequence` is like one from the feed: a later copy with one may correct a tie.
    `objects` are the current states by id, for a `Mirror` or `context.current()`; any other id is gone.
    What a handler raises, `RetryLater` and `GiveUp` too, is raised here.
    """
    inbox = _Inbox(consumer, Source(source), attempt, replay, objects)
    return [inbox.receive(event) for event in events]


@dataclass
class _Inbox:
    """Rows and lanes in memory. Every rule is the processor's own."""

    consumer: Consumer
    source: Source
    attempt: int
    replay: str | None
    objects: Mapping[str, dict[str, Any]] | None
    rows: dict[tuple[str, str], tuple[StoredEvent, Event]] = field(default_factory=dict)
    lanes: dict[str, Lane] = field(default_factory=dict)

    def receive(self, event: Event) -> Ran:
        row, spec = _row(event, Source.FEED if event.sequence is None else self.source), self.consumer.spec
        if row.state in (State.TEST, State.UNREADABLE):
            return Ran(event, row.state.value)
        lane = self.lanes.setdefault(row.partition, Lane(row.partition, spec.name))
        if row.key in self.rows:
            row = self.rows[row.key][0].with_delivery(row)
            self.lanes[row.partition] = lane.with_sequence(row)
            self.rows[row.key], ran = (row, event), Ran(event, "duplicate")
        else:
            self.rows[row.key] = row, event
            ran = self._step(row, event) if spec.takes(row.type, row.partition) else Ran(event, "unwanted")
        if newest := self.lanes[row.partition].correction():
            winner, its_event = self.rows[row.partition, event_sort(newest)]
            self._step(winner.reopened(spec.name, CORRECTION + uuid4().hex[:8]), its_event)
        return ran

    def _step(self, row: StoredEvent, event: Event) -> Ran:
        spec, lane = self.consumer.spec, self.lanes[row.partition]
        # Nothing expires here, so an event with a fixed date keeps its outcome as the test grows old.
        decision = decide(row, lane, spec, Circumstances(row.received_at, retention=timedelta.max))
        if isinstance(decision, Finish):
            outcome = decision.result.outcome
            return Ran(event, outcome.value, Order.LATE if outcome is Outcome.LATE else None)
        assert isinstance(decision, Run)
        keyed = replace(row, reruns={spec.name: self.replay} | row.reruns) if self.replay else row
        context = Context(
            order=decision.order,
            source=self.source,
            attempt=self.attempt,
            replay=self.replay,
            idempotency_key=idempotency_key(keyed, spec),
            _read=partial(_current, self.objects, event),
        )
        self.consumer.handle(event, context)
        self.lanes[row.partition] = lane.ran(row, decision.order, spec.late)
        return Ran(event, "done", decision.order)


def _row(event: Event, source: Source) -> StoredEvent:
    fields = dict(event) | {"created_at": event.created_at.isoformat()}
    fields["object"] = event.object and dict(event.object)
    now = max(clock.now(), _START)  # a test may have set the clock back
    return stored_event_of(read_fields(fields, now), b"", source, now)


def _current(objects: Mapping[str, dict[str, Any]] | None, event: Event) -> dict[str, Any] | None:
    if objects is None or event.object is None:
        raise InboxError(
            'To read current state, give the event an object and `run` the states: objects={"c1": {...}}.'
        )
    return objects.get(event.object.id)
