"""Sursa's own record of what it meant to send to the endpoint."""

import sqlite3
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple, Self

from sursa_inbox import clock
from sursa_inbox.errors import SursaRefused
from sursa_inbox.model.events.envelope import CLOCK_TOLERANCE
from sursa_inbox.model.recovery.paging import Bookmark, with_bookmark
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Admin

SURELY_LISTED = timedelta(days=3)  # Sursa goes on retrying a delivery for about this long


class ListedDelivery(NamedTuple):
    id: str
    status: str


class Deliveries:
    """The deliveries of events since `start`. A context manager, which reads the list at the first question.

    It reads up to the present, since a delivery may be made well after its event. `after_page` gets the
    bookmarks, to store for a later run.
    """

    def __init__(
        self,
        admin: Admin,
        endpoint_id: str,
        start: datetime,
        bookmarks: tuple[Bookmark, ...] = (),
        after_page: Callable[[tuple[Bookmark, ...]], object] = lambda _: None,
    ) -> None:
        self.reading_took = timedelta()
        self._admin = admin
        self.endpoint_id = endpoint_id
        self._floor = start - CLOCK_TOLERANCE
        self._bookmarks = tuple(each for each in bookmarks if each.endpoint_id == endpoint_id)
        self._after_page = after_page
        self._oldest: datetime | None = None
        self._is_read = False
        # A database with no name spills to a temporary file, so memory does not grow with the span.
        self._index = sqlite3.connect("")
        self._index.execute("CREATE TABLE listed (event_id PRIMARY KEY, id, status) WITHOUT ROWID")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._index.close()

    def reach_back_to(self, start: datetime) -> None:
        if start - CLOCK_TOLERANCE < self._floor:
            self._floor, self._is_read = start - CLOCK_TOLERANCE, False

    def of(self, event_id: str) -> ListedDelivery | None:
        self.read()
        query = "SELECT id, status FROM listed WHERE event_id = ?"
        row = self._index.execute(query, [_as_bytes(event_id)]).fetchone()
        return ListedDelivery(*row) if row else None

    def under_way(self) -> list[str]:
        """The events whose deliveries Sursa has yet to make, or to give up."""
        self.read()
        rows = self._index.execute(
            "SELECT event_id FROM listed WHERE status NOT IN ('succeeded', 'exhausted')"
        )
        return [event_id.decode(errors="surrogatepass") for (event_id,) in rows]

    def reaches(self, moment: datetime) -> bool:
        """Whether a delivery made at that moment of the span would still be listed."""
        self.read()
        return moment >= clock.now() - SURELY_LISTED or (self._oldest is not None and self._oldest <= moment)

    def read(self) -> None:
        if self._is_read:
            return
        began = clock.now()
        bookmark = next((each for each in reversed(self._bookmarks) if each.at < self._floor), None)
        if not (bookmark and self._resume(bookmark)):
            self._read_from(None)
        self._is_read, self.reading_took = True, clock.now() - began

    def _resume(self, bookmark: Bookmark) -> bool:
        try:
            if self._read_from(bookmark):
                return True
        except SursaRefused as refusal:
            if refusal.status in (401, 403):
                raise
        self._bookmarks = ()
        return False

    def _read_from(self, bookmark: Bookmark | None) -> bool:
        """False if the bookmark no longer leads to its page, so that deliveries might be passed over."""
        cursor = bookmark.cursor if bookmark else None
        last: list[datetime] = []
        rises = falls = False
        for page in self._admin.deliveries(self.endpoint_id, cursor):
            times = [each.created_at for each in page.items]
            steps = list(pairwise(last + times))
            rises, falls = rises or any(a < b for a, b in steps), falls or any(a > b for a, b in steps)
            if bookmark and (falls or (not last and times[:1] != [bookmark.at])):
                return False
            if rises and falls:
                raise replies.unsorted_deliveries()
            if times:
                last = times[-1:]
                self._keep(page.items)
                if rises and cursor:
                    passed = Bookmark(self.endpoint_id, times[0], cursor)
                    self._bookmarks = with_bookmark(self._bookmarks, passed, self._floor)
            self._after_page(self._bookmarks)
            if falls and last[0] < self._floor:
                break
            cursor = page.next_cursor
        return True

    def _keep(self, deliveries: list[replies.Delivery]) -> None:
        oldest = min(each.created_at for each in deliveries)
        self._oldest = min(oldest, self._oldest or oldest)
        # Of an event's several deliveries, one that is not exhausted says the most.
        self._index.executemany(
            "INSERT OR REPLACE INTO listed SELECT :event, :id, :status WHERE NOT EXISTS "
            "(SELECT 1 FROM listed WHERE event_id = :event AND status != 'exhausted')",
            [
                {"event": _as_bytes(each.event_id), "id": each.id, "status": each.status}
                for each in deliveries
                if each.created_at >= self._floor
            ],
        )


def _as_bytes(event_id: str) -> bytes:
    return event_id.encode(errors="surrogatepass")
