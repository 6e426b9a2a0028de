"""Reading a window of the feed, page by page, and noting what each page leaves to be done."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sursa_inbox import clock
from sursa_inbox.errors import SursaRefused
from sursa_inbox.model.events.envelope import Envelope
from sursa_inbox.model.keys import digest
from sursa_inbox.model.recovery.missing import Fate
from sursa_inbox.model.recovery.ties import Instant, Sibling, find_ties
from sursa_inbox.model.recovery.window import FEED_KEEPS, Progress, Window
from sursa_inbox.recovery.changes import EndpointChanges
from sursa_inbox.recovery.deliveries import Deliveries
from sursa_inbox.recovery.intake import Intake
from sursa_inbox.recovery.triage import Entry, Triage
from sursa_inbox.recovery.witness import Witness
from sursa_inbox.storage.events import Events
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Admin

Save = Callable[[Callable[[Progress], Progress]], object]


@dataclass
class Collector:
    admin: Admin
    events: Events
    deliveries: Deliveries
    witness: Witness
    changes: EndpointChanges
    intake: Intake
    save: Save

    def next_page(self, window: Window) -> Window:
        try:
            page = self.admin.feed(window.start, window.cursor)
        except SursaRefused as refusal:
            if window.cursor and refusal.status not in (401, 403):  # the cursor may have expired
                self._save_window(window.from_the_start())
            raise
        trail = replies.followed(window.trail, page)
        if again := self._note_changes(page, window):
            return again
        triage = Triage(self.events, self.witness)
        entries, directed = triage.sort(page, window)
        # Noted before the events are stored: after a crash, they would no longer be new.
        instant = self._note_ties(entries, window)
        try:
            counts = self.intake.take(entries, directed, triage.recent_departures(page, window))
            window = replace(directed, trail=trail, instant=instant)
            window = window.after_page(len(page.items), counts, page.next_cursor)
        finally:
            trust = self.intake.trust
            window = replace(
                window,
                failed_types=window.failed_types | trust.failed_now,
                reads_failed=window.reads_failed or trust.gave_up,
            )
            self._save_window(window)
        return window

    def _note_changes(self, page: replies.Page, window: Window) -> Window | None:
        """Withdraw what a change of the endpoint puts in doubt. Returns the window if it must start again."""
        if not (changes := self.witness.progress.unseen_changes(self.changes.among(page.items))):
            return None
        self.witness = self.witness.with_changes(changes)
        if self.intake.dry_run:
            return None
        spans = (span for each in changes for span in self.witness.progress.blind_spans_at(each))
        start = min((span.start for span in spans), default=window.start)
        start = max(start, clock.now() - FEED_KEEPS).replace(microsecond=0)
        again = window.again_from(start) if start < window.start or window.has_unsent else None
        self.save(lambda found: replace(found.with_changes(changes), window=again or window))
        return again

    def _note_ties(self, entries: list[Entry], window: Window) -> Instant:
        siblings = (
            (
                entry.record.created_at,
                Sibling(digest(entry.record.partition)[:16], entry.envelope.id, entry.fate is Fate.RECOVERED),
            )
            for entry in entries
            if isinstance(entry.envelope, Envelope) and entry.fate in (Fate.KNOWN, Fate.RECOVERED)
        )
        tied, instant = find_ties(window.instant, siblings)
        listed = filter(None, map(self.deliveries.of, tied))
        if exhausted := [delivery.id for delivery in listed if delivery.status == "exhausted"]:
            self.save(lambda found: found.with_redeliveries(exhausted))
        return instant

    def _save_window(self, window: Window) -> None:
        self.save(lambda found: replace(found, window=window))
