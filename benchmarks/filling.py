"""A large inbox in seconds: rows go straight into the in-memory table, as the functions would leave them."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any
from unittest.mock import patch

from sursa_inbox import clock
from sursa_inbox.model.events.stored_event import (
    Failure,
    Outcome,
    Result,
    Source,
    State,
    StoredEvent,
    event_sort,
)
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.lanes.attempts import Attempts
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.storage import event_rows
from sursa_inbox_tools.stack_lookup import Stack
from tests.support.world import URL

ROUND_TRIP = 0.05  # seconds, from an operator's laptop to AWS
SPAN = timedelta(hours=20)
RETENTION = timedelta(days=30)
ERRORS = (
    "ConnectionError: could not index {}: connection refused\n  at search.py:31 in index",
    "KeyError: 'title'\n  at search.py:18 in document",
)


def fill(
    world: Any,
    events: int,
    stuck: int = 0,
    *,
    consumers: Sequence[str] = ("app",),
    behind: int = 0,
    body_bytes: int = 1000,
    per_card: int = 10,
) -> None:
    """`events` that every consumer has handled, `per_card` on a card, and `stuck` lanes dealt among the consumers.

    Each stuck lane has one more event, and `behind` others after it. One lane in four is parked, one is
    untried, and two are retrying.
    """
    for name in consumers:
        world.consumer(name)
    world.deliver(world.event(object_id="first"))  # so that the processor records its consumers
    now = clock.now()

    def store(number: int, card: str, age: timedelta, **fields: Any) -> StoredEvent:
        at, event_id = now - age, f"evt_{number:032x}"
        body = {"id": event_id, "type": "card.updated", "created_at": at.isoformat()}
        text = json.dumps(
            body | {"object": {"type": "card", "id": card}, "data": {"text": "x" * (body_bytes - 200)}}
        )
        keys = object_key("card", card), event_sort(event_id)
        record = StoredEvent(
            *keys,
            event_id,
            "card.updated",
            at,
            at,
            Source.DELIVERY,
            body=text.encode(),
            delivered=True,
            offered=True,
            **fields,
        )
        world.inbox.table.put(event_rows.to_item(record, "0" * 12, RETENTION))
        return record

    def straight_in(Item: dict[str, Any], **_: Any) -> None:
        world.table.PutItem(Item)

    with patch.object(world.clients["dynamodb"], "put_item", straight_in):
        for number in range(events):
            age = timedelta(hours=1) + SPAN * (1 - number / events)
            results = dict.fromkeys(consumers, Result(Outcome.DONE, now - age, 1))
            store(number, f"c{number // per_card}", age, state=State.CLOSED, results=results)
        for number in range(stuck):
            name, card = consumers[number // 4 % len(consumers)], f"s{number}"
            age = timedelta(minutes=1) + timedelta(minutes=30) * (1 - number / stuck)
            empty = lane = Lane(object_key("card", card), name)
            first = events + number * (behind + 1)
            for later in range(behind + 1):
                record = store(
                    first + later,
                    card,
                    age - timedelta(seconds=later),
                    state=State.WAIT,
                    waiting=frozenset({name}),
                )
                lane = lane.with_waiting(record, record.received_at)
            if number % 4 < 3:
                head, parks = f"evt_{first:032x}", number % 4 == 0
                failure = Failure(now - age, ERRORS[parks].format(card))
                attempts = Attempts().failed(failure, None if parks else now + age)
                lane = replace(lane.with_attempts(head, attempts), block=attempts.block(head))
            world.inbox.lanes.change(empty, lambda _, lane=lane: lane)


def stack_of(world: Any) -> Stack:
    """As a command or a page finds it, with nothing read yet. Asking the processor takes a round trip."""
    stack: Any = Stack(world.resources.stack, world.template.outputs() | {"WebhookUrl": URL}, world.clients)

    def invoke(function: str, payload: Any) -> Any:
        world.time.advance(ROUND_TRIP)
        return json.loads(json.dumps(world.invoke(function, payload)))

    stack.invoke = invoke
    found: Stack = stack
    return found
