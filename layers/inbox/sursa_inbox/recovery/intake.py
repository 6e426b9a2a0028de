"""Taking in one page of the feed. What it stores is held until the window is whole."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from sursa_inbox import clock
from sursa_inbox.errors import AssumptionError, SursaRefused, SursaUnavailable
from sursa_inbox.model.envelope import Envelope, Unreadable, read_fields
from sursa_inbox.model.keys import key, object_name
from sursa_inbox.model.scope import Location, Scope, Verdict, without_data
from sursa_inbox.model.stored_event import Source, State, StoredEvent, stored_event_of
from sursa_inbox.model.window import Window
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.table import ConditionFailed
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Reader
from sursa_inbox.telemetry import Measure, logger

Subject = tuple[str, str]


@dataclass
class Intake:
    events: Events
    measure: Measure
    scopes: list[Scope]
    reader: Reader | None
    dry_run: bool = False
    keep_lease: Callable[[], None] = field(default=lambda: None)
    failed_types: set[str] = field(default_factory=set)

    def take(self, page: replies.Page, window: Window) -> Window:
        """The window after this page."""
        envelopes = [read_fields(item, clock.now()) for item in page.items]
        window = window.with_direction([each.created_at for each in envelopes if isinstance(each, Envelope)])
        counts: Counter[str] = Counter()
        candidates = []
        for index, (item, envelope) in enumerate(zip(page.items, envelopes, strict=True)):
            if isinstance(envelope, Envelope) and not window.holds(envelope.created_at):
                continue
            counts["seen"] += 1
            if self._judge(item, envelope) is Verdict.OUTSIDE:
                counts["out_of_scope"] += 1
            else:
                candidates.append((item, envelope, self._record(item, envelope, window.rank(index))))

        stored = self.events.summaries([record.key for _, _, record in candidates])
        reads: dict[Subject, Location | str] = {}
        for item, envelope, record in candidates:
            found = stored.get(record.key)
            if found and not found.completable:
                counts["known"] += 1
            elif found and (not window.rechecks or found.window == window.number):
                counts["withheld"] += 1  # so a page that a rate limit cuts short gets further each time
            else:
                self.keep_lease()
                if isinstance(envelope, Envelope) and (doubt := self._doubt(item, envelope, reads, window)):
                    reason = f"the event does not prove that the endpoint may see it, and {doubt}"
                    record = record.withheld(reason)
                counts[self._store(record, found.version if found else None, window.number)] += 1
        return window.after_page(len(page.items), counts, page.next_cursor)

    def _judge(self, item: Any, envelope: Envelope | Unreadable, read: Location | None = None) -> Verdict:
        if (
            not isinstance(item, dict)
            or not isinstance(event_type := item.get("type"), str)
            or not event_type
        ):
            return Verdict.UNPROVEN
        object_type = envelope.object[0] if envelope.object else event_type.partition(".")[0]
        said = replies.event_location(item, object_type)
        return min(scope.judge(event_type, object_type, said, read) for scope in self.scopes)

    def _record(self, item: Any, envelope: Envelope | Unreadable, rank: int) -> StoredEvent:
        thin = any(scope.thin for scope in self.scopes)
        shown = without_data(item) if thin and isinstance(item, dict) else item
        body = json.dumps(shown, separators=(",", ":")).encode()
        record = replace(stored_event_of(envelope, body, Source.FEED, clock.now()), rank=rank)
        may_see_anything = all(scope.unlimited for scope in self.scopes) and (
            not thin or isinstance(item, dict)
        )
        return record if isinstance(envelope, Envelope) or may_see_anything else replace(record, body=None)

    def _doubt(
        self, item: Any, envelope: Envelope, reads: dict[Subject, Location | str], window: Window
    ) -> str | None:
        """Why there is no proof that the event is visible, or None if there is."""
        if self._judge(item, envelope) is Verdict.VISIBLE:
            return None
        if envelope.object is None:
            return "it has no object to read"
        if envelope.object not in reads:
            reads[envelope.object] = self._read(envelope.object, window)
        if isinstance(read := reads[envelope.object], str):
            return read
        return (
            None
            if self._judge(item, envelope, read) is Verdict.VISIBLE
            else "its object is not plainly in scope"
        )

    def _read(self, subject: Subject, window: Window) -> Location | str:
        """Where the object is, or why it cannot be read. One odd object must not stop all recovery."""
        if self.reader is None:
            return "there is no reader key"
        try:
            return replies.location(self.reader.read(*subject))
        except SursaRefused as refusal:
            if refusal.status == 401:  # that says nothing about the object
                raise
            return f"the reader key does not see its object ({refusal.status})"
        except SursaUnavailable as error:
            if error.status == 429 or key(subject[0]) not in window.failed_types:
                self.failed_types.update([key(subject[0])] if error.status != 429 else [])
                raise
            return f"reads of its object keep failing. {error}"
        except AssumptionError as error:
            logger.error("object_unreadable", reason=str(error))
            return f"its object cannot be read. {error}"

    def _store(self, record: StoredEvent, withheld_version: str | None, window: int) -> str:
        """Returns the count that the event adds to."""
        kind = "recovered" if record.state is State.HELD else record.state.value
        if self.dry_run:
            return kind
        if withheld_version and record.state is State.WITHHELD:
            self.events.still_withheld(record.key, window)
            return kind
        if withheld_version:
            with suppress(ConditionFailed):  # a delivery or an erasure came first
                self.events.complete(withheld_version, record, window)
        elif self.events.add(record, window):
            return "known"
        about = {"event_id": record.id, "type": record.type, "object": object_name(record.partition)}
        if record.state is State.UNREADABLE:
            logger.error("event_unreadable", extra=about, reason=record.reason)
            self.measure(Unreadable=1)
        else:
            logger.info(f"event_{kind}", extra=about)
        return kind
