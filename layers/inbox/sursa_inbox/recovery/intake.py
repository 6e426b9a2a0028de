"""Storing what a page of the feed brings. It is held until the window is whole."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass

from sursa_inbox.mirroring.unsent import MirrorWatch, Unsent
from sursa_inbox.model.events.envelope import Envelope
from sursa_inbox.model.events.stored_event import State, StoredEvent
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.recovery.missing import Fate
from sursa_inbox.model.recovery.verdict import Standing
from sursa_inbox.model.recovery.window import Window
from sursa_inbox.recovery.ledger import Ledger
from sursa_inbox.recovery.triage import Entry
from sursa_inbox.recovery.trust import Trust
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.objects import Objects
from sursa_inbox.storage.table import ConditionFailed
from sursa_inbox.telemetry import Measure, logger

NO_DELIVERY = "Sursa lists no delivery of it to the endpoint"


@dataclass(frozen=True)
class Intake:
    events: Events
    objects: Objects
    mirrors: MirrorWatch
    ledger: Ledger
    measure: Measure
    trust: Trust
    keep_lease: Callable[[], None]
    dry_run: bool

    def take(self, entries: list[Entry], window: Window, departures: Iterable[Unsent]) -> Counter[str]:
        """Returns the page's counts."""
        self.trust.forget_reads()
        counts = Counter(seen=len(entries))
        to_store = (Fate.RECOVERED, Fate.WITHHELD)
        facts = self.objects.facts_of({each.record.partition for each in entries if each.fate in to_store})
        unsent = []
        for entry in entries:
            outcome = entry.fate.value
            if entry.new_loss and not self.dry_run:  # before its row, which would show it as judged
                self.keep_lease()
                self.ledger.note(entry.new_loss)
            if entry.fate in to_store:
                self.keep_lease()
                record = self._record(entry, window)
                if record.partition in facts and facts[record.partition].covers(record):
                    record = record.without_content()
                outcome = self._store(entry, record, window)
                if (
                    (loss := entry.noted_loss or entry.new_loss)
                    and outcome == "recovered"
                    and not self.dry_run
                ):
                    self.ledger.settle(loss, Standing.HANDED_OVER)
            counts[outcome] += 1
            if outcome in (Fate.DROPPED, Fate.WITHHELD) and isinstance(entry.envelope, Envelope):
                unsent.append(
                    Unsent(entry.envelope, entry.explains_absence, entry.moved_out, entry.said.collection)
                )
        if not self.dry_run:
            self.mirrors.note_unsent([*unsent, *departures])
        return counts

    def _record(self, entry: Entry, window: Window) -> StoredEvent:
        record, envelope = entry.record, entry.envelope
        if entry.fate is Fate.RECOVERED or not isinstance(envelope, Envelope):
            return record
        # With each event tried once in a window, a page that a rate limit cuts short gets further each time.
        if not window.trusts(envelope.created_at) or _was_tried(entry, window):
            return record.withheld(NO_DELIVERY)
        doubt = self.trust.doubt(envelope, entry.object_type, entry.said)
        return record.withheld(f"{NO_DELIVERY}, and {doubt}") if doubt else record

    def _store(self, entry: Entry, record: StoredEvent, window: Window) -> str:
        """Returns the count that the event adds to."""
        kind = "recovered" if record.state is State.HELD else record.state.value
        if self.dry_run:
            return kind
        if entry.withheld_row and record.state is State.WITHHELD:
            if window.trusts(record.created_at) and not _was_tried(entry, window):
                self.events.still_withheld(record.key, window.number)
            return kind
        if entry.withheld_row:
            with suppress(ConditionFailed):  # a delivery or an erasure came first
                self.events.complete(entry.withheld_row.version, record, window.number)
        elif self.events.add(record, window.number):
            return "known"
        about = {"event_id": record.id, "type": record.type, "object": object_name(record.partition)}
        if record.state is State.UNREADABLE:
            logger.error("event_unreadable", extra=about, reason=record.reason)
            self.measure(Unreadable=1)
        else:
            logger.info(f"event_{kind}", extra=about)
        return kind


def _was_tried(entry: Entry, window: Window) -> bool:
    return entry.withheld_row is not None and entry.withheld_row.window == window.number
