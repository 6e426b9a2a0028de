"""Expiring the closed events that have a body in S3, which DynamoDB's own expiry would leave behind.

Deleting a row costs a write in each of its indexes, whereas DynamoDB's expiry is free. So the row is only
marked as erased and expired, in one write, and its body is deleted. It stays in the due index until DynamoDB
removes it, and a bookmark says how far the index has been worked through.
"""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import groupby

from sursa_inbox import clock
from sursa_inbox.model.keys import stamp
from sursa_inbox.storage.due_index import STILL_DUE, DueEntry, DueIndex
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.table import ConditionFailed, Table, new_version

BOOKMARK = ("expiry", "bookmark")
BATCH = 100


class Expiry:
    def __init__(self, table: Table, due_index: DueIndex, events: Events) -> None:
        self._table = table
        self._due_index = due_index
        self._events = events

    def run(self, until: datetime) -> None:
        """Expire what is due, oldest first, until about `until`."""
        for batch in self._batches():
            # Once a row is marked it may vanish, and after a crash nothing else would name its body.
            with self._events.scrubbing([entry.key for entry in batch]):
                for entry in batch:
                    self._expire(entry)
            self._table.put({"pk": BOOKMARK[0], "sk": BOOKMARK[1], "through": batch[-1].due})
            if clock.now() >= until:
                return

    def _batches(self) -> Iterator[list[DueEntry]]:
        """Entries of one moment stay together, since the bookmark cannot tell them apart."""
        bookmark, now = self._table.get(BOOKMARK), stamp(clock.now())
        first = f"{bookmark['through']}!" if bookmark else "!"
        if first > now:
            return
        batch: list[DueEntry] = []
        for _, entries in groupby(self._due_index.list(DueCategory.LARGE, first, now), lambda each: each.due):
            batch += entries
            if len(batch) >= BATCH:
                yield batch
                batch = []
        if batch:
            yield batch

    def _expire(self, entry: DueEntry) -> None:
        changes = {"erased": True, "expires_at": int(clock.now().timestamp()), "version": new_version()}
        with suppress(ConditionFailed):  # a replay has opened it again
            self._table.update(entry.key, changes, STILL_DUE, category=entry.category, due=entry.due)
            self._events.delete_body(entry.key)
