"""Looking up many events in the feed by their ids, without a call for each."""

import sqlite3
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.model.events.envelope import Envelope, read_fields
from sursa_inbox.model.events.stored_event import event_sort
from sursa_inbox.model.keys import key
from sursa_inbox.storage.table import Key
from sursa_inbox.sursa.api import Admin

LONGEST_READ = timedelta(seconds=40)


def row_key(envelope: Envelope) -> Key:
    return envelope.partition, event_sort(key(envelope.id))


def key_as_test(envelope: Envelope) -> Key:
    """The feed does not say that an event is a test, but its delivery did."""
    return envelope.partition, f"test#{key(envelope.id)}"


def events_of(items: list[object]) -> list[tuple[Envelope, dict[str, object]]]:
    """An item that is no event has no time to be compared by, and has rung an alarm of its own."""
    pairs = ((read_fields(item), item) for item in items)
    return [(each, item) for each, item in pairs if isinstance(each, Envelope) and isinstance(item, dict)]


class FeedIndex:
    """As much of a span as can be read in LONGEST_READ, in a temporary file. What it lacks may still exist."""

    def __init__(self, admin: Admin, start: datetime, end: datetime) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE events (pk, sk, created_at, PRIMARY KEY (pk, sk))")
        deadline, cursor = clock.now() + LONGEST_READ, None
        while True:
            page = admin.feed(start, cursor)
            envelopes = [envelope for envelope, _ in events_of(page.items)]
            self._db.executemany(
                "INSERT OR IGNORE INTO events VALUES (?, ?, ?)",
                [
                    (*row_key(each), each.created_at.isoformat())
                    for each in envelopes
                    if each.created_at < end
                ],
            )
            cursor = page.next_cursor
            if cursor is None or is_past(envelopes, end) or clock.now() >= deadline:
                return

    def created_at(self, row: Key) -> datetime | None:
        found = self._db.execute("SELECT created_at FROM events WHERE pk = ? AND sk = ?", row).fetchone()
        return datetime.fromisoformat(found[0]) if found else None

    def close(self) -> None:
        self._db.close()


def is_past(page: list[Envelope], end: datetime) -> bool:
    """Whether the page shows that the feed is listed oldest first, and that nothing before `end` is left."""
    return bool(page) and end <= page[0].created_at < page[-1].created_at
