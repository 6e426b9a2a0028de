"""Deciding what becomes of each event of a page of the feed. Nothing is written here."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from sursa_inbox import clock
from sursa_inbox.mirroring.unsent import Unsent
from sursa_inbox.model.endpoint.scope import Location, Verdict, without_data
from sursa_inbox.model.events.envelope import Envelope, Unreadable, read_fields
from sursa_inbox.model.events.masks import is_removal
from sursa_inbox.model.events.stored_event import Source, State, StoredEvent, stored_event_of
from sursa_inbox.model.recovery.coverage import BlindReason
from sursa_inbox.model.recovery.loss import Loss
from sursa_inbox.model.recovery.missing import Fate
from sursa_inbox.model.recovery.verdict import Standing, verdict
from sursa_inbox.model.recovery.window import LEFT_TO_DELIVERIES, Window
from sursa_inbox.recovery.feed_index import events_of
from sursa_inbox.recovery.witness import Witness
from sursa_inbox.storage.events import Events, StoredSummary
from sursa_inbox.sursa import replies


@dataclass(frozen=True)
class Entry:
    """An item of the feed. One that is no event is RECOVERED if it is to be listed as unreadable."""

    envelope: Envelope | Unreadable
    record: StoredEvent
    object_type: str
    said: Location
    fate: Fate = Fate.KNOWN
    withheld_row: StoredSummary | None = None  # from an earlier run
    noted_loss: Loss | None = None  # by an earlier run
    new_loss: Loss | None = None
    explains_absence: bool = False
    moved_out: bool = False


@dataclass(frozen=True)
class Triage:
    events: Events
    witness: Witness

    def sort(self, page: replies.Page, window: Window) -> tuple[list[Entry], Window]:
        """The page's items that are in the window, and the window once it knows the page's direction."""
        envelopes = [read_fields(item, clock.now()) for item in page.items]
        window = window.with_direction([each.created_at for each in envelopes if isinstance(each, Envelope)])
        listed = [
            (item, self._entry(item, envelope, window.rank(index)))
            for index, (item, envelope) in enumerate(zip(page.items, envelopes, strict=True))
            if isinstance(envelope, Unreadable) or window.holds(envelope.created_at)
        ]
        stored = self.events.summaries([entry.record.key for _, entry in listed])
        missing = [each.record for _, each in listed if _is_missing(stored.get(each.record.key))]
        tests = self.events.summaries([_test_key(record) for record in missing])
        noted = self.witness.ledger.noted(
            each.created_at for each in missing if each.state is not State.UNREADABLE
        )
        entries = []
        for item, entry in listed:
            found = stored.get(entry.record.key)
            if not _is_missing(found) or _test_key(entry.record) in tests:
                entries.append(entry)
            elif isinstance(entry.envelope, Unreadable):
                entries.append(replace(entry, fate=self._fate_of_unreadable(item, entry)))
            else:
                known = replace(entry, withheld_row=found, noted_loss=noted.get(entry.record.id))
                entries.append(self._judged(known, entry.envelope, item, window))
        return entries, window

    def recent_departures(self, page: replies.Page, window: Window) -> Iterator[Unsent]:
        """The last minutes are left to the deliveries, but none will come for an object that has left the scope."""
        for envelope, item in events_of(page.items):
            if envelope.object and window.end < envelope.created_at < window.end + LEFT_TO_DELIVERIES:
                said = replies.event_location(item, envelope.object[0])
                if self._is_outside(envelope, envelope.object[0], said) and not self.witness.delivery_status(
                    envelope.id
                ):
                    yield Unsent(envelope, explains_absence=True, moved_out=True)

    def _entry(self, item: Any, envelope: Envelope | Unreadable, rank: int) -> Entry:
        scopes = self.witness.scopes
        if isinstance(envelope, Envelope):
            scopes = scopes + self.witness.progress.coverage.scopes_around(envelope.created_at)
        thin, is_object = any(scope.thin for scope in scopes), isinstance(item, dict)
        body = json.dumps(without_data(item) if thin and is_object else item, separators=(",", ":")).encode()
        record = replace(stored_event_of(envelope, body, Source.FEED, clock.now()), rank=rank)
        may_see_anything = all(scope.unlimited for scope in scopes) and (is_object or not thin)
        if isinstance(envelope, Unreadable) and not may_see_anything:
            record = replace(record, body=None)
        object_type = envelope.object[0] if envelope.object else _type_of(item).partition(".")[0]
        said = replies.event_location(item, object_type) if is_object else Location()
        return Entry(envelope, record, object_type, said)

    def _fate_of_unreadable(self, item: Any, entry: Entry) -> Fate:
        event_type = _type_of(item)
        verdicts = (scope.judge(event_type, entry.object_type, entry.said) for scope in self.witness.scopes)
        return Fate.DROPPED if event_type and Verdict.OUTSIDE in verdicts else Fate.RECOVERED

    def _judged(self, entry: Entry, envelope: Envelope, item: Any, window: Window) -> Entry:
        witness, record = self.witness, entry.record
        evidence = witness.evidence(
            envelope,
            item,
            withheld=entry.withheld_row is not None,
            noted=entry.noted_loss is not None,
            by_operator=window.by_operator,
        )
        if evidence.fate is Fate.RECOVERED:
            return replace(entry, fate=evidence.fate)
        if verdict(evidence) in (Standing.POSSIBLE_LOSS, Standing.ACCEPTED) and not entry.noted_loss:
            reason = evidence.blind or BlindReason.UNSEEN
            entry = replace(
                entry, new_loss=Loss(record.id, record.type, record.created_at, record.partition, reason)
            )
        moved_out = self._is_outside(envelope, entry.object_type, entry.said)
        explains_absence = moved_out or witness.was_offered(envelope) or is_removal(envelope.type)
        return replace(entry, fate=evidence.fate, explains_absence=explains_absence, moved_out=moved_out)

    def _is_outside(self, envelope: Envelope, object_type: str, said: Location) -> bool:
        """Now, and also at the event's time: the object may have left that place before a narrowing."""
        then = self.witness.progress.coverage.scopes_around(envelope.created_at)
        return all(scope.excludes(object_type, said) for scope in (*then, self.witness.scopes[-1]))


def _is_missing(found: StoredSummary | None) -> bool:
    return found is None or found.completable


def _test_key(record: StoredEvent) -> tuple[str, str]:
    """The feed does not say that an event is a test, but its delivery did."""
    return record.partition, f"test#{record.id}"


def _type_of(item: Any) -> str:
    event_type = item.get("type") if isinstance(item, dict) else None
    return event_type if isinstance(event_type, str) else ""
