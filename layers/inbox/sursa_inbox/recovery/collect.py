"""Reading a window of the feed, page by page, and noting what each page leaves to be done."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sursa_inbox.errors import SursaRefused
from sursa_inbox.model.envelope import Envelope
from sursa_inbox.model.keys import digest
from sursa_inbox.model.missing import Fate
from sursa_inbox.model.ties import Instant, Sibling, find_ties
from sursa_inbox.model.window import Progress, Window
from sursa_inbox.recovery.intake import Intake
from sursa_inbox.recovery.triage import Entry, Triage
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Admin

Save = Callable[[Callable[[Progress], Progress]], object]


@dataclass(frozen=True)
class Collector:
    admin: Admin
    triage: Triage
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
        entries, directed = self.triage.sort(page, window)
        # Noted before the events are stored: after a crash, they would no longer be new.
        self._note_possible_losses(entries)
        instant = self._note_ties(entries, window)
        try:
            counts = self.intake.take(entries, directed)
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

    def _note_possible_losses(self, entries: list[Entry]) -> None:
        spans = [
            replace(entry.blind_span, withheld=True)
            for entry in entries
            if entry.fate is Fate.WITHHELD and entry.blind_span and not entry.withheld_row
        ]
        if spans:
            self.save(lambda found: found.with_possible_losses(spans))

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
        listed = filter(None, map(self.triage.deliveries.of, tied))
        if exhausted := [delivery.id for delivery in listed if delivery.status == "exhausted"]:
            self.save(lambda found: found.with_redeliveries(exhausted))
        return instant

    def _save_window(self, window: Window) -> None:
        self.save(lambda found: replace(found, window=window))
