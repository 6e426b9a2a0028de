"""Running a consumer in memory, with the processor's scheduler and none of its waits."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.order import Order
from sursa_inbox.model.events.stored_event import Source
from sursa_inbox.testing.executor import Executor
from sursa_inbox.testing.handler import Handler
from sursa_inbox.testing.table import Table


@dataclass(frozen=True)
class Ran:
    """What became of one event: `done`, `late` (skipped as such), `duplicate`, or `unwanted` by any mask.

    After a failure it may be `retrying` or `parked`, and its object's later events are then `waiting`.
    Sursa's test event is `test`, and one that is dated over 5 minutes ahead is `unreadable`. Neither runs.
    """

    event: Event
    outcome: str
    order: Order | None = None
    errors: tuple[BaseException, ...] = ()  # of each try that failed, or asked for a wait


def run(
    consumer: Consumer,
    events: Iterable[Event],
    *,
    source: str = "delivery",
    attempt: int = 1,
    replay: str | None = None,
    objects: Mapping[str, dict[str, Any]] | None = None,
    retries: int | None = None,
) -> list[Ran]:
    """Hand over the events as if they arrived in this order, by the inbox's rules on duplicates and lateness.

    An event without a `sequence` is like one from the feed: a later copy with one may correct a tie.
    `objects` are the current states by id, for a `Mirror` or `context.current()`; any other id is gone.
    What a handler raises, `RetryLater` and `GiveUp` too, is raised here, unless `retries` is given:
    then each event that fails is tried again at once, up to that many times.
    A batch runs when it is full, or after the last event.
    """
    if retries is not None and (type(retries) is not int or retries < 0):
        raise InboxError(
            f"retries is {retries!r}. Give the most times that an event is tried again, such as 1."
        )
    table = Table(consumer.spec, Source(source), attempt, retries or 0, is_replay=bool(replay))
    executor = Executor(table, Handler(consumer, Source(source), replay, objects, raises=retries is None))
    entries = []
    for event in events:
        entries.append(table.receive(event))
        executor.run_what_is_due()
    executor.run_the_rest()
    return [Ran(each.event, each.outcome, each.order, tuple(each.errors)) for each in entries]
