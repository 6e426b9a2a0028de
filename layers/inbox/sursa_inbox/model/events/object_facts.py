"""What the inbox knows about an object apart from its stored events. It is times, hashes and a collection's id."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sursa_inbox.model.events.stored_event import Source, StoredEvent
from sursa_inbox.model.keys import digest


@dataclass(frozen=True)
class ObjectFacts:
    erased_at: datetime | None = None  # when an operator erased the whole object
    newest_erased: datetime | None = None  # `created_at` of the newest event that was erased by itself
    hidden_at: datetime | None = None  # `created_at` of the newest unsent event that explains an absence
    hidden_noted_at: datetime | None = None  # when the feed showed that event
    # Events that were erased while unreadable. No time covers them, and their rows do not hold their ids' place.
    erased_ids: frozenset[str] = frozenset()
    hidden_by_move: bool = False  # that event places the object outside the collections or tags
    unsent_at: datetime | None = None  # `created_at` of the newest other unsent event that names a collection
    unsent_from: str | None = None  # that collection

    def covers(self, event: StoredEvent) -> bool:
        """Whether an erasure named the event, or its object after it happened."""
        return id_mark(event.id) in self.erased_ids or bool(
            self.erased_at and event.created_at <= self.erased_at
        )

    def erases(self, event: StoredEvent, retention: timedelta) -> bool:
        """Whether an event that has come after an erasure falls under it."""
        if event.erased or event.source is Source.SYNC:
            return False
        if self.covers(event):
            return True
        # The row that kept an erased event's id has expired by now, so this may be that event again.
        outlived_its_row = event.received_at - event.created_at > retention
        return outlived_its_row and self.newest_erased is not None and event.created_at <= self.newest_erased


def id_mark(event_id: str) -> str:
    return digest(event_id)[:16]
