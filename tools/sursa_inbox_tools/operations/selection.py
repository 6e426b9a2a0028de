"""Choosing events. Each filter that has an index is read from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from itertools import chain

from sursa_inbox import clock
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.masks import covers
from sursa_inbox.model.events.stored_event import Outcome, State, StoredEvent, event_sort
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.history import Arrival
from sursa_inbox.storage.table import Key
from sursa_inbox_tools.operations.backlog import with_results_on_lanes
from sursa_inbox_tools.operations.survey import KINDS, Survey
from sursa_inbox_tools.operations.text_search import TextSearch
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.overlap import batches, overlapped, unique

STUCK = ("retrying", "parked")  # the event at the head of such a lane
STATES = (*(state.value for state in State), *(outcome.value for outcome in Outcome), *STUCK, "erased")
DUE_CATEGORIES = {
    "new": DueCategory.EVENTS,
    "held": DueCategory.HELD,
    "withheld": DueCategory.WITHHELD,
    "unreadable": DueCategory.UNREADABLE,
}
FOLLOW_BACK = timedelta(seconds=30)  # for the index's lag, and for a state that comes a moment later


@dataclass(frozen=True)
class Selection:
    masks: tuple[str, ...] = ()
    subject: tuple[str, str] | None = None
    since: datetime | None = None
    until: datetime | None = None
    source: str | None = None
    state: str | None = None
    consumer: str | None = None
    text: str | None = None
    lanes_of: str | None = None  # a consumer whose results count even if only its lanes have them so far

    def events(self, inbox: Inbox) -> Iterator[StoredEvent]:
        """Newest first, except from the indexes of a state, which have an order of their own."""
        return self.among(inbox, self.candidates(inbox))

    @property
    def by_time(self) -> bool:
        """Whether no narrower index than the one by time lists the candidates."""
        return not self.subject and self.state not in (*DUE_CATEGORIES, *STUCK, State.WAIT)

    @property
    def newest_first(self) -> bool:
        return self.by_time or (self.subject is not None and self.state not in STUCK)

    def among(self, inbox: Inbox, keys: Iterable[Key]) -> Iterator[StoredEvent]:
        """Those of the events that match, in the order given."""
        search = TextSearch(inbox, self.text) if self.text is not None else None

        def read(batch: list[Key]) -> list[StoredEvent]:
            records = read_events(inbox, batch)
            records = with_results_on_lanes(inbox, self.lanes_of, records) if self.lanes_of else records
            records = [record for record in records if self._matches(record)]
            return search.among(records) if search else records

        return chain.from_iterable(overlapped(read, batches(keys), width=8, gradually=True))

    def follow(self, inbox: Inbox) -> Iterator[StoredEvent]:
        """Oldest first, without end."""
        start = floor = self.since or clock.now()
        shown: dict[Key, datetime] = {}
        while True:
            polled_at = clock.now()
            fresh = (
                each.key
                for each in inbox.history.received(start)
                if each.key not in shown and self.may_match(each)
            )
            for record in self.among(inbox, fresh):
                shown[record.key] = record.received_at
                yield record
            start = max(floor, polled_at - FOLLOW_BACK)
            shown = {key: moment for key, moment in shown.items() if moment >= start}
            clock.sleep(1)

    def candidates(self, inbox: Inbox) -> Iterator[Key]:
        """The events that may match, from the narrowest index."""
        if self.subject and self.state not in STUCK:
            rows = inbox.history.of_object(object_key(*self.subject))
            yield from (key for _, key in sorted(((row.received_at, row.key) for row in rows), reverse=True))
        elif self.state in DUE_CATEGORIES:
            yield from (listed.key for listed in inbox.due_index.list(DUE_CATEGORIES[self.state]))
        elif self.state in STUCK:
            waits, kinds = Waits(inbox), (WorkKind.PARKED,) if self.state == "parked" else KINDS
            heads = (
                (lane.partition, event_sort(head))
                for lane in Survey(inbox).lanes(self.consumer, kinds)
                if waits.counted_as(lane) == self.state and (head := waits.stopped_at(lane))
            )
            yield from unique(heads)
        elif self.state == State.WAIT:
            partitions = unique(
                lane.partition for lane in Survey(inbox).lanes(self.consumer, planned=True) if lane.backlog
            )
            for keys in overlapped(partial(_waiting_on, inbox), partitions, width=32):
                yield from keys
        else:
            arrivals = inbox.history.received(self.since, self.until, newest_first=True)
            yield from (each.key for each in arrivals if self.may_match(each))

    def may_match(self, event: Arrival | StoredEvent) -> bool:
        """Judged only by the fields that the index by time holds, so that no row is read for it."""
        return (
            (not self.masks or any(covers(mask, event.type) for mask in self.masks))
            and (not self.subject or event.key[0] == object_key(*self.subject))
            and self.source in (None, event.source)
            and (self.since is None or event.received_at >= self.since)
            and (self.until is None or event.received_at <= self.until)
        )

    def _matches(self, record: StoredEvent) -> bool:
        names = [
            name
            for name in {*record.results, *record.waiting, *(consumer for consumer, _ in record.timers)}
            if name.lower() == (self.consumer or name).lower()
        ]
        if not self.may_match(record) or (self.consumer and not names):
            return False
        waiting = record.waiting.intersection(names)
        results = [record.results.get(name) for name in set(names) - waiting]
        results += (state.result for name in names for state in record.timers_of(name).values())
        states = {record.state.value, *(each.outcome.value for each in results if each)}
        states -= set() if waiting else {State.WAIT.value}
        states |= {"erased"} if record.erased else set()
        return not self.state or self.state in (*states, *STUCK)


def with_id(inbox: Inbox, event_id: str) -> list[StoredEvent]:
    return inbox.history.with_id(event_id) or inbox.history.with_id(event_id.lower())


def find_event(inbox: Inbox, event_id: str) -> list[StoredEvent]:
    """Nearly always one. The event comes before any unreadable body with its id."""
    if not (records := with_id(inbox, event_id)):
        raise InboxError(
            f"There is no event {event_id!r}. It may have expired, or never have come: `sursa-inbox reconcile "
            "--since 30d --dry-run` tells if Sursa has events that are missing here."
        )
    return records


def read_events(inbox: Inbox, keys: list[Key]) -> list[StoredEvent]:
    return list(inbox.history.read(keys))


def _waiting_on(inbox: Inbox, partition: str) -> list[Key]:
    return [(partition, event_sort(each.order_key.id)) for each in inbox.events.open(partition, State.WAIT)]
