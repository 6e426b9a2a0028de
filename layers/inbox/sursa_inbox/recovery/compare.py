"""Comparing the feed with the inbox, event by event, in both directions. It changes nothing."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from sursa_inbox import clock
from sursa_inbox.errors import SursaRefused
from sursa_inbox.model.comparison import Comparison, Span
from sursa_inbox.model.envelope import CLOCK_TOLERANCE, Envelope
from sursa_inbox.model.findings import FINDINGS, Finding, Fingerprint, Outcome
from sursa_inbox.model.keys import key
from sursa_inbox.model.stored_event import OPEN, Source, State, StoredEvent
from sursa_inbox.model.window import FEED_KEEPS, LEFT_TO_DELIVERIES
from sursa_inbox.recovery.feed_index import FeedIndex, events_of, is_past, row_key
from sursa_inbox.recovery.witness import Standing, Witness
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.history import Arrival, History
from sursa_inbox.storage.table import Key
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Admin

LEFT_TO_THE_PROCESSOR = timedelta(minutes=1)
USUAL_DELAY = timedelta(hours=1)  # of a delivery. For a later one, Sursa is asked by its id.
LONGEST_RETRIES = timedelta(days=4)


@dataclass(frozen=True)
class Checked:
    at: datetime  # when it was created; or received, if it does not belong to the span by its own claim
    type: str
    outcome: Outcome
    finding: Finding | None
    has_row: bool = True


Step = tuple[list[Checked], Comparison]


@dataclass(frozen=True)
class Comparer:
    admin: Admin
    witness: Witness
    events: Events
    history: History

    def steps(self, comparison: Comparison, until: datetime) -> Iterator[Step]:
        """What each step checked, and where to go on from. It takes one step at least."""
        while comparison.stage != "done":
            steps = (
                self._arrivals(comparison, until)
                if comparison.stage == "arrivals"
                else self._page(comparison)
            )
            for checked, comparison in steps:
                yield checked, comparison
            if clock.now() >= until:
                return

    def look_up(self, event_id: str) -> list[tuple[Envelope, dict[str, Any]]]:
        """The feed's event with that id, if there is one."""
        try:
            return events_of([self.admin.event(event_id)])
        except SursaRefused as refusal:
            if refusal.status in (400, 422):  # a forged or mistyped id may not even have the right form
                return []
            raise

    def _page(self, comparison: Comparison) -> Iterator[Step]:
        page = self.admin.feed(comparison.spans[0].start, comparison.cursor)
        comparison = replace(comparison, trail=replies.followed(comparison.trail, page))
        listed = events_of(page.items)
        chosen = {row_key(each): (each, item) for each, item in listed if comparison.holds(each.created_at)}
        checked, withheld_at = [], {}
        for row in self.history.read(list(chosen)):
            envelope, item = chosen[row.key]
            if row.state is State.WITHHELD and not row.erased:
                withheld_at[row.key] = row.received_at
            else:
                checked.append(self._stored(row, envelope, item))
                del chosen[row.key]
        tests = self.events.summaries([_test_key(envelope) for envelope, _ in chosen.values()])
        for envelope, item in chosen.values():
            if envelope.test or _test_key(envelope) in tests:
                checked.append(_checked(envelope, Outcome.TEST))
            else:
                since = withheld_at.get(row_key(envelope))
                checked.append(replace(self._absent(envelope, item, since), has_row=since is not None))
        last = page.next_cursor is None or is_past([each for each, _ in listed], comparison.spans[-1].end)
        yield checked, replace(comparison, stage="arrivals" if last else "feed", cursor=page.next_cursor)

    def _stored(self, row: StoredEvent, envelope: Envelope, item: dict[str, Any]) -> Checked:
        if self._differs(row, item):
            return _checked(envelope, Outcome.DIFFERS)
        if row.state not in OPEN:
            return _checked(envelope, Outcome.ERASED if row.erased else Outcome.FINISHED)
        if row.state is not State.WAIT and clock.now() - row.received_at < LEFT_TO_THE_PROCESSOR:
            return _checked(envelope, Outcome.ON_ITS_WAY)
        return _checked(envelope, Outcome.UNFINISHED, consumers=tuple(sorted(row.waiting)))

    def _differs(self, row: StoredEvent, item: dict[str, Any]) -> bool:
        body = self.events.body(row)
        from_feed, thin = (
            row.source is Source.FEED,
            self.witness.may_have_sent_thin(row.created_at, row.received_at),
        )
        return bool(body and not Fingerprint.of(item).matches(body, from_feed=from_feed, may_be_thin=thin))

    def _absent(self, envelope: Envelope, item: dict[str, Any], withheld_at: datetime | None) -> Checked:
        standing = self.witness.standing(envelope, item, withheld_at)
        if standing is Standing.OUTSIDE:
            return _checked(envelope, Outcome.OUT_OF_SCOPE)
        if standing is not Standing.MEANT:
            return _checked(envelope, Outcome.WITHHELD, fails=standing is Standing.BLIND)
        young = clock.now() - envelope.created_at < LEFT_TO_DELIVERIES
        coming = young and self.witness.delivery_status(envelope.id) != "exhausted"
        return _checked(envelope, Outcome.ON_ITS_WAY if coming else Outcome.MISSING)

    def _arrivals(self, comparison: Comparison, until: datetime) -> Iterator[Step]:
        """The first span of arrivals. The index lists their keys, so a row is read only if it is in doubt."""
        span, *later = comparison.arrivals
        began = clock.now()
        with closing(FeedIndex(self.admin, span.start - USUAL_DELAY, span.end + CLOCK_TOLERANCE)) as index:
            until = max(until, clock.now() + (clock.now() - began))  # or each slice would only read the index
            arrivals = self.history.received(span.start, span.end - timedelta(microseconds=1))
            for received_at, together in groupby(arrivals, lambda each: each.received_at):
                checked = [found for each in together if (found := self._arrival(each, index, comparison))]
                rest = Span(received_at + timedelta(microseconds=1), span.end)
                yield checked, replace(comparison, arrivals=(rest, *later))
                if clock.now() >= until:
                    return
        yield [], replace(comparison, arrivals=tuple(later), stage="arrivals" if later else "done")

    def _arrival(self, arrival: Arrival, index: FeedIndex, comparison: Comparison) -> Checked | None:
        """A forgery may claim any `created_at`, so it also belongs to the span in which it was received."""
        if arrival.source is not Source.DELIVERY or not arrival.key[1].startswith("event#"):
            return None
        received_within = comparison.holds(arrival.received_at)
        if (created_at := index.created_at(arrival.key)) and (
            comparison.holds(created_at) or not received_within
        ):
            return None
        row = self.events.get(arrival.key)
        if row is None or row.erased or not (received_within or comparison.holds(row.created_at)):
            return None
        if outcome := self._doubt(row, comparison):
            finding = Finding(outcome, row.id, row.type, row.created_at)
            return Checked(row.received_at if received_within else row.created_at, row.type, outcome, finding)
        return None

    def _doubt(self, row: StoredEvent, comparison: Comparison) -> Outcome | None:
        event_id = unquote(row.id, errors="surrogatepass")
        for envelope, item in self.look_up(event_id):
            compared = row_key(envelope) == row.key and comparison.holds(envelope.created_at)
            return Outcome.DIFFERS if not compared and self._differs(row, item) else None
        forgotten = row.created_at < clock.now() - FEED_KEEPS + CLOCK_TOLERANCE
        if forgotten and row.received_at - row.created_at < LONGEST_RETRIES:
            return None
        # An event may reach the feed after its delivery, which Sursa then lists.
        return None if self.witness.delivery_status(event_id) else Outcome.NOT_IN_FEED


def _test_key(envelope: Envelope) -> Key:
    return envelope.partition, f"test#{key(envelope.id)}"


def _checked(
    envelope: Envelope, outcome: Outcome, *, fails: bool = True, consumers: tuple[str, ...] = ()
) -> Checked:
    finding = Finding(outcome, key(envelope.id), key(envelope.type), envelope.created_at, fails, consumers)
    return Checked(envelope.created_at, finding.type, outcome, finding if outcome in FINDINGS else None)
