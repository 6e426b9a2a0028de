"""One page of the feed: store what is missing and in scope, as held."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from sursa_inbox import clock
from sursa_inbox.aws.inbox import Inbox
from sursa_inbox.aws.table import ConditionFailed
from sursa_inbox.errors import SursaRefused
from sursa_inbox.rules.envelope import Envelope, Unreadable, read_fields
from sursa_inbox.rules.keys import object_name
from sursa_inbox.rules.record import Record, Source, State, record_of
from sursa_inbox.rules.scope import Location, Scope, Verdict, without_data
from sursa_inbox.rules.window import Window
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Reader
from sursa_inbox.telemetry import logger

Subject = tuple[str, str]


@dataclass
class Intake:
    inbox: Inbox
    scopes: list[Scope]
    reader: Reader | None
    dry_run: bool
    keep_lease: Callable[[], None]

    def take(self, page: replies.Page, window: Window) -> Window:
        """The window after this page."""
        envelopes = [read_fields(item, clock.now()) for item in page.items]
        window = window.facing([each.created_at for each in envelopes if isinstance(each, Envelope)])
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

        stored = self.inbox.events.glance([record.key for _, _, record in candidates])
        reads: dict[Subject, Location | None] = {}
        for item, envelope, record in candidates:
            found = stored.get(record.key)
            if found and not found.completable:
                counts["known"] += 1
                continue
            self.keep_lease()
            if isinstance(envelope, Envelope) and not self._proven(item, envelope, reads):
                record = replace(record, state=State.WITHHELD, body=None, reason=self._why_withheld())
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

    def _record(self, item: Any, envelope: Envelope | Unreadable, rank: int) -> Record:
        thin = any(scope.thin for scope in self.scopes)
        shown = without_data(item) if thin and isinstance(item, dict) else item
        body = json.dumps(shown, separators=(",", ":")).encode()
        record = replace(record_of(envelope, body, Source.FEED, clock.now()), rank=rank)
        may_see_anything = all(scope.unlimited for scope in self.scopes) and (
            not thin or isinstance(item, dict)
        )
        return record if isinstance(envelope, Envelope) or may_see_anything else replace(record, body=None)

    def _proven(self, item: Any, envelope: Envelope, reads: dict[Subject, Location | None]) -> bool:
        if self._judge(item, envelope) is Verdict.VISIBLE:
            return True
        if envelope.object is None:
            return False
        if envelope.object not in reads:
            reads[envelope.object] = self._read(envelope.object)
        return self._judge(item, envelope, reads[envelope.object]) is Verdict.VISIBLE

    def _read(self, subject: Subject) -> Location | None:
        try:
            return replies.location(self.reader.read(*subject)) if self.reader else None
        except SursaRefused as refusal:
            if refusal.status == 401:  # that says nothing about the object
                raise
            return None

    def _why_withheld(self) -> str:
        other_proof = (
            "the reader key does not show its object in scope" if self.reader else "there is no reader key"
        )
        return f"the event does not prove that the endpoint may see it, and {other_proof}"

    def _store(self, record: Record, withheld_version: str | None, window: int) -> str:
        """Returns the count that the event adds to."""
        kind = "recovered" if record.state is State.HELD else record.state.value
        if self.dry_run or (withheld_version and record.state is State.WITHHELD):
            return kind
        if withheld_version:
            with suppress(ConditionFailed):  # a delivery or an erasure came first
                self.inbox.events.complete(withheld_version, record, window)
        elif self.inbox.events.add(record, window):
            return "known"
        about = {"event_id": record.id, "type": record.type, "object": object_name(record.partition)}
        if record.state is State.UNREADABLE:
            logger.error("event_unreadable", extra=about, reason=record.reason)
            self.inbox.measure(Unreadable=1)
        else:
            logger.info(f"event_{kind}", extra=about)
        return kind
