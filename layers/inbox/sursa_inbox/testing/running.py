"""Running a consumer in memory, with the processor's scheduler and a clock that it moves itself."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Any

from sursa_inbox.consumers.consumer import Consumer
from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.event import Event
from sursa_inbox.model.events.order import Order
from sursa_inbox.model.events.stored_event import Source
from sursa_inbox.spans import Span
from sursa_inbox.testing.entry import Entry
from sursa_inbox.testing.events import duration, on_the_clock
from sursa_inbox.testing.executor import Executor
from sursa_inbox.testing.handler import Handler
from sursa_inbox.testing.table import Table


@dataclass(frozen=True)
class Ran:
    """What became of one event: `done`, `late` (skipped as such), `duplicate`, or `unwanted` by any mask.

    After a failure it may be `retrying` or `parked`, and its object's later events are then `waiting`.
    Sursa's test event is `test`, and one that is dated over 5 minutes ahead is `unreadable`. Neither runs.
    A debounced event may be `superseded` or `cancelled`. One that only sets timers has its first timer's outcome.
    One that would arrive after `until` is `unsent`.
    """

    event: Event
    outcome: str
    order: Order | None = None
    errors: tuple[BaseException, ...] = ()  # of each try that failed, or asked for a wait
    at: timedelta | None = field(default=None, compare=False)  # with `until`: when it succeeded
    steps: tuple[str, ...] = field(default=(), compare=False)  # the names of the steps that finished
    timers: "Mapping[str, Ran]" = field(default_factory=dict, compare=False)  # by name


def run(
    consumer: Consumer,
    events: Iterable[Event],
    *,
    source: str = "delivery",
    attempt: int = 1,
    replay: str | None = None,
    objects: Mapping[str, dict[str, Any]] | None = None,
    retries: int | None = None,
    until: Span | None = None,
) -> list[Ran]:
    """Hand over the events as if they arrived in this order, by the inbox's rules on duplicates and lateness.

    An event without a `sequence` is like one from the feed: a later copy with one may correct a tie.
    `objects` are the current states by id, for a `Mirror` or `context.current()`; any other id is gone.
    What a handler raises, `RetryLater` and `GiveUp` too, is raised here, unless `retries` is given:
    then each event that fails is tried again at once, up to that many times.
    A batch runs when it is full, or after the last event, which also ends any debounce. No timer fires.

    With `until`, such as "5h", events arrive at their `at`, and debounces, timers, batches, rates and retries keep
    their times up to then. A `RetryLater` is waited for. Nothing sleeps.
    """
    if retries is not None and (type(retries) is not int or retries < 0):
        raise InboxError(
            f"retries is {retries!r}. Give the most times that an event is tried again, such as 1."
        )
    if type(attempt) is not int or attempt < 1:
        raise InboxError(f"attempt is {attempt!r}. Give the number of each event's first try, from 1 on.")
    if source not in tuple(Source):
        raise InboxError(f'source is {source!r}. Give "delivery" or "feed".')
    events = map(_checked, events)
    spec, keeps_time = consumer.spec, until is not None
    table = Table(
        spec,
        Source(source),
        attempt,
        retries if keeps_time else retries or 0,
        is_replay=bool(replay),
        keeps_time=keeps_time,
    )
    handler = Handler(
        consumer, spec, Source(source), replay, objects, raises=retries is None, waits=keeps_time
    )
    executor = Executor(table, handler)
    if until is not None:
        return _run_until(table, executor, list(events), duration("until", until))
    entries = []
    for event in events:
        entries.append(table.receive(event))
        executor.run_what_is_due()
    executor.run_the_rest()
    return [_ran(each.event, each, None) for each in entries]


def _checked(event: object) -> Event:
    if not isinstance(event, Event):
        raise InboxError(
            'Give `run` a list of events: run(consumer, [make_event("card.updated")]). '
            "`Event.from_body` makes one from JSON text."
        )
    return event


def _run_until(table: Table, executor: Executor, events: list[Event], until: timedelta) -> list[Ran]:
    """An event that arrives at the moment at which a debounce or a timer ends comes first."""
    start, arrivals = on_the_clock(events)
    entries, end, table.now = dict[int, Entry](), start + until, start
    for at, place, event in arrivals:
        if at > end:
            break
        if at > table.now:
            executor.run_until(at - timedelta.resolution)
            table.now = at
        entries[place] = table.receive(event)
        executor.run_until(at)
    executor.run_until(end)
    return [
        _ran(event, entries[place], start) if place in entries else Ran(event, "unsent")
        for place, event in enumerate(events)
    ]


def _ran(event: Event, entry: Entry, start: datetime | None) -> Ran:
    timers = {name: _ran(event, each, start) for name, each in entry.timers.items()}
    if timers and entry.outcome == "unwanted":
        return replace(next(iter(timers.values())), timers=timers)
    at = entry.ran_at - start if entry.ran_at and start else None
    return Ran(event, entry.outcome, entry.order, tuple(entry.errors), at, tuple(entry.steps), timers)
