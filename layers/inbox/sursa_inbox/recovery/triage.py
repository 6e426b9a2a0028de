"""Deciding what becomes of each event of a page of the feed. Nothing is written here."""

import json
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from sursa_inbox import clock
from sursa_inbox.model import coverage
from sursa_inbox.model.coverage import BlindReason, BlindSpan
from sursa_inbox.model.envelope import Envelope, Unreadable, read_fields
from sursa_inbox.model.missing import Fate, fate_of
from sursa_inbox.model.scope import Location, Scope, Verdict, without_data
from sursa_inbox.model.stored_event import Source, StoredEvent, stored_event_of
from sursa_inbox.model.window import Progress, Window
from sursa_inbox.recovery.deliveries import Deliveries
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
    blind_span: BlindSpan | None = None  # why the lack of a delivery may mean nothing
    explains_absence: bool = False


@dataclass(frozen=True)
class Triage:
    events: Events
    deliveries: Deliveries
    scopes: list[Scope]
    progress: Progress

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
        entries = []
        for item, entry in listed:
            found = stored.get(entry.record.key)
            if not _is_missing(found):
                entries.append(entry)
            elif isinstance(entry.envelope, Unreadable):
                entries.append(replace(entry, fate=self._fate_of_unreadable(item, entry)))
            else:
                is_test = _test_key(entry.record) in tests
                entries.append(
                    self._judged(replace(entry, withheld_row=found), entry.envelope, window, is_test)
                )
        return entries, window

    def _entry(self, item: Any, envelope: Envelope | Unreadable, rank: int) -> Entry:
        scopes = self.scopes
        if isinstance(envelope, Envelope):
            scopes = scopes + coverage.live_scopes(self.progress.live_periods, envelope.created_at)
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
        verdicts = (scope.judge(event_type, entry.object_type, entry.said) for scope in self.scopes)
        return Fate.DROPPED if event_type and Verdict.OUTSIDE in verdicts else Fate.RECOVERED

    def _judged(self, entry: Entry, envelope: Envelope, window: Window, is_test: bool) -> Entry:
        periods, moment = self.progress.live_periods, envelope.created_at
        fate = fate_of(
            envelope.type,
            entry.object_type,
            entry.said,
            stored_as_test=is_test,
            has_delivery=not is_test and self.deliveries.of(envelope.id) is not None,
            scopes=self.scopes,
            scopes_then=self.scopes if window.by_operator else coverage.scopes_around(periods, moment),
        )
        if fate in (Fate.KNOWN, Fate.RECOVERED):
            return replace(entry, fate=fate)
        blind_span, live = self._blind_span(moment, window), coverage.live_scopes(periods, moment)
        if blind_span and blind_span.reason is BlindReason.UNSEEN:
            # It was live at the looks on either side. That leaves room for an alarm, but a mirror must go on.
            live = coverage.scopes_around(periods, moment)
        elif blind_span:
            live = []
        chosen = bool(live) and all(scope.takes(envelope.type) for scope in live)
        explains_absence = (
            chosen
            or replies.explains_absence(envelope.type)
            or any(scope.excludes(entry.object_type, entry.said) for scope in self.scopes)
        )
        return replace(entry, fate=fate, blind_span=blind_span, explains_absence=explains_absence)

    def _blind_span(self, moment: datetime, window: Window) -> BlindSpan | None:
        began = self.progress.watch_began.replace(microsecond=0)
        if span := self.progress.blind_span_at(moment):
            return span
        if moment < began or self.deliveries.reaches(moment):
            return None
        return BlindSpan(max(window.start, began), moment, BlindReason.TOO_OLD)


def _is_missing(found: StoredSummary | None) -> bool:
    return found is None or found.completable


def _test_key(record: StoredEvent) -> tuple[str, str]:
    """The feed does not say that an event is a test, but its delivery did."""
    return record.partition, f"test#{record.id}"


def _type_of(item: Any) -> str:
    event_type = item.get("type") if isinstance(item, dict) else None
    return event_type if isinstance(event_type, str) else ""
