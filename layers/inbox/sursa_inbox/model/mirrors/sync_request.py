"""The inbox's own request that a mirror read an object. It is stored as an event that waits for that mirror."""

import json
from dataclasses import asdict, dataclass, replace
from datetime import datetime

from sursa_inbox.model.events.envelope import read_body
from sursa_inbox.model.events.stored_event import Source, State, StoredEvent, envelope_body, stored_event_of
from sursa_inbox.model.mirrors.copy import Copy, Reading
from sursa_inbox.model.mirrors.mirror_comparison import Correction

IF_CHANGED = "to call the mirror if the object has changed"  # as the row's reason, which outlasts an erasure


@dataclass(frozen=True)
class SyncRequest:
    changes_only: bool = False  # otherwise the mirror is called even if it has the object as it is
    mark: str | None = None  # of the list's item that led to it
    comparison: str | None = None  # the id of the one that made it
    unlisted: bool = False  # that comparison's list lacked the object

    def corrections(self, copy: Copy, reading: Reading) -> list[Correction]:
        """What this request corrects, when a mirror with that copy is given that reading."""
        found = [Correction.STILL_THERE] if self.unlisted and reading.sighting else []
        if copy.matches(reading):
            return found
        if reading.sighting is None:
            return [Correction.REMOVED]
        return [*found, Correction.UPDATED if copy.is_held else Correction.ADDED]

    def stored(self, name: str, mirror: str, subject: tuple[str, str], now: datetime) -> StoredEvent:
        """A row that waits for this mirror alone, and so gets the retries and the outcome of any event."""
        fields = json.loads(envelope_body(name, f"{subject[0]}.sync", now, subject))
        body = json.dumps(fields | {"request": asdict(self)}).encode()
        row = stored_event_of(read_body(body, now), body, Source.SYNC, now)
        reason = IF_CHANGED if self.changes_only else None
        return replace(row, state=State.NEW, offered=True, waiting=frozenset({mirror}), reason=reason)


def request_of(event: StoredEvent) -> SyncRequest | None:
    """None for one of Sursa's events."""
    if event.source is not Source.SYNC:
        return None
    if event.body is None:
        return SyncRequest(changes_only=event.reason == IF_CHANGED)
    return SyncRequest(**json.loads(event.body).get("request", {}))
