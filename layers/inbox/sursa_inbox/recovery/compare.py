"""Comparing the feed with the inbox, event by event, in both directions. It changes nothing."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import groupby
from typing import Any
from urllib.parse import unquote

from sursa_inbox import clock
from sursa_inbox.errors import SursaRefused
from sursa_inbox.model.events.envelope import CLOCK_TOLERANCE, Envelope
from sursa_inbox.model.events.stored_event import OPEN, Source, State, StoredEvent
from sursa_inbox.model.keys import key
from sursa_inbox.model.recovery.comparison import Comparison, Span
from sursa_inbox.model.recovery.coverage import LONGEST_UNSEEN
from sursa_inbox.model.recovery.findings import FAILING, FINDINGS, OUTCOMES, Finding, Fingerprint, Outcome
from sursa_inbox.model.recovery.paging import Trail
from sursa_inbox.model.recovery.verdict import Standing, verdict
from sursa_inbox.model.recovery.window import FEED_KEEPS
from sursa_inbox.recovery.changes import EndpointChanges
from sursa_inbox.recovery.deliveries import SURELY_LISTED, Deliveries
from sursa_inbox.recovery.feed_index import FeedIndex, events_of, is_past, key_as_test, row_key
from sursa_inbox.recovery.witness import Witness
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.history import Arrival, History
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
    changes: EndpointChanges
    # However old. It is read only for an event that the feed has forgotten.
    all_deliveries: Deliveries | None

    def steps(self, comparison: Comparison, until: datetime) -> Iterator[Step]:
        """What each step checked, and where to go on from. It takes one step at least."""
        while comparison.stage != "done":
            if comparison.stage == "changes":
                steps: Iterable[Step] = [([], self._changes(comparison))]
            elif comparison.stage == "feed":
                steps = self._knowing(comparison.changes)._page(comparison)
            else:
                steps = self._knowing(comparison.changes)._arrivals(comparison, until)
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

    def standings(self, listed: Sequence[tuple[Envelope, dict[str, Any]]]) -> list[Standing]:
        """Of events that have no row, oldest first."""
        noted = self.witness.ledger.noted(envelope.created_at for envelope, _ in listed)

        def judged(witness: Witness) -> list[Standing]:
            return [
                verdict(witness.evidence(envelope, item, withheld=False, noted=key(envelope.id) in noted))
                for envelope, item in listed
            ]

        if {Standing.NOT_SENT, Standing.OUT_OF_SCOPE}.isdisjoint(standings := judged(self.witness)):
            return standings
        comparison = Comparison((Span(listed[0][0].created_at, listed[-1][0].created_at),), (), "changes")
        while comparison.stage == "changes":
            comparison = self._changes(comparison)
        return judged(self.witness.with_changes(comparison.changes))

    def _knowing(self, changes: Iterable[datetime]) -> "Comparer":
        return replace(self, witness=self.witness.with_changes(changes))

    def _changes(self, comparison: Comparison) -> Comparison:
        """One page. A change puts the time between two looks in doubt, so it may lie outside the spans."""
        page = self.admin.feed(comparison.spans[0].start - LONGEST_UNSEEN, comparison.cursor)
        trail = replies.followed(comparison.trail, page)
        known = self.witness.progress.with_changes(comparison.changes)
        changes = comparison.changes + known.unseen_changes(self.changes.among(page.items))
        listed = [each for each, _ in events_of(page.items)]
        if page.next_cursor is None or is_past(listed, comparison.spans[-1].end + LONGEST_UNSEEN):
            return replace(comparison, stage="feed", cursor=None, trail=Trail(), changes=changes)
        return replace(comparison, cursor=page.next_cursor, trail=trail, changes=changes)

    def _page(self, comparison: Comparison) -> Iterator[Step]:
        page = self.admin.feed(comparison.spans[0].start, comparison.cursor)
        comparison = replace(comparison, trail=replies.followed(comparison.trail, page))
        listed = events_of(page.items)
        chosen = {row_key(each): (each, item) for each, item in listed if comparison.holds(each.created_at)}
        noted = self.witness.ledger.noted(envelope.created_at for envelope, _ in chosen.values())
        checked, withheld = [], set()
        for row in self.history.read(list(chosen)):
            envelope, item = chosen[row.key]
            if row.state is State.WITHHELD and (row.id in noted or not row.erased):
                withheld.add(row.key)
            else:
                checked.append(self._stored(row, envelope, item))
                del chosen[row.key]
        tests = self.events.summaries([key_as_test(envelope) for envelope, _ in chosen.values()])
        for envelope, item in chosen.values():
            if envelope.test or key_as_test(envelope) in tests:
                checked.append(_checked(envelope, Outcome.TEST))
            else:
                has_row, is_noted = row_key(envelope) in withheld, key(envelope.id) in noted
                standing = verdict(self.witness.evidence(envelope, item, withheld=has_row, noted=is_noted))
                found = _checked(envelope, OUTCOMES[standing], fails=standing in FAILING, noted=is_noted)
                checked.append(replace(found, has_row=has_row))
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
        if row.created_at < clock.now() - FEED_KEEPS + CLOCK_TOLERANCE:
            return Outcome.NOT_IN_FEED if self._is_old_forgery(row, event_id) else None
        # An event may reach the feed after its delivery, which Sursa then lists.
        return None if self.witness.delivery_status(event_id) else Outcome.NOT_IN_FEED

    def _is_old_forgery(self, row: StoredEvent, event_id: str) -> bool:
        """The feed has forgotten its time. A real delivery may have waited long, on a paused endpoint."""
        waited, listed = row.received_at - row.created_at, self.all_deliveries
        if waited < LONGEST_RETRIES or (listed and listed.of(event_id)):
            return False
        if waited >= FEED_KEEPS:
            return True
        return listed is not None and (
            clock.now() - row.received_at < SURELY_LISTED or listed.reaches(row.created_at)
        )


def _checked(
    envelope: Envelope,
    outcome: Outcome,
    *,
    fails: bool = True,
    noted: bool = False,
    consumers: tuple[str, ...] = (),
) -> Checked:
    finding = Finding(
        outcome, key(envelope.id), key(envelope.type), envelope.created_at, fails, consumers, noted
    )
    return Checked(envelope.created_at, finding.type, outcome, finding if outcome in FINDINGS else None)
