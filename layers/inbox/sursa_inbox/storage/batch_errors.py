"""The messages of `batch.fail`, which may quote any event of their batch.

They are never put on a lane or an event, which get only the error's class and a reference. A row here knows its
batch's objects, so it goes when an event of any of them is erased, and it expires before any of those events.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from uuid import uuid4

from sursa_inbox.storage.flags import object_mark
from sursa_inbox.storage.table import ConditionFailed, Item, Table

PARTITION = "batch-errors"
IN_A_ROW = 50
LONGEST_MESSAGE = 1000
REFERENCE = re.compile(r"\n  batch error ([0-9a-f]{16})/(\d+)\Z")
GONE = "\n  Its message has expired, or was erased with an event of its batch."

NOT_DELETED = "attribute_exists(#pk)"


class BatchErrors:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._read: dict[str, Item] = {}

    def keep(
        self,
        messages: Iterable[str],
        partitions: Iterable[str],
        expires_at: datetime,
        none_erased: Callable[[], bool],
    ) -> dict[str, str]:
        """For each message that was stored, the line that refers to it.

        The rows are there, empty, before the events are checked. An erasure marks its events before it
        deletes rows. So either the check sees it, or it sees the rows.
        """
        distinct, objects = list(dict.fromkeys(messages)), set(map(object_mark, partitions))
        rows = {uuid4().hex[:16]: distinct[at : at + IN_A_ROW] for at in range(0, len(distinct), IN_A_ROW)}
        for row in rows:
            self._table.put(
                {"pk": PARTITION, "sk": row, "objects": objects, "expires_at": int(expires_at.timestamp())}
            )
        references: dict[str, str] = {}
        for row, texts in rows.items() if none_erased() else ():
            stored = [text.encode(errors="backslashreplace").decode()[:LONGEST_MESSAGE] for text in texts]
            with suppress(ConditionFailed):
                self._table.update((PARTITION, row), {"messages": stored}, NOT_DELETED)
                references |= {text: f"\n  batch error {row}/{place}" for place, text in enumerate(texts)}
        return references

    def in_full(self, message: str) -> str:
        """A failure's message as the handler gave it, for people to read. It must not be stored."""
        if not (found := REFERENCE.search(message)):
            return message
        row, place = found[1], int(found[2])
        if row not in self._read:
            self._read[row] = self._table.get((PARTITION, row)) or {}
        texts: list[str] = self._read[row].get("messages", [])
        return texts[place] if place < len(texts) else message[: found.start()] + GONE

    def matching(self, matches: Callable[[str], bool]) -> list[str]:
        return [item["sk"] for item in self._all() if any(map(matches, item.get("messages", ())))]

    def erase(self, partitions: Iterable[str], rows: Collection[str] = ()) -> None:
        """Those of every batch that held one of these objects, and the rows named."""
        marks = set(map(object_mark, partitions))
        for item in self._all():
            if item["sk"] in rows or not marks.isdisjoint(item["objects"]):
                self._table.delete((PARTITION, item["sk"]))

    def _all(self) -> Iterator[Item]:
        return self._table.query("#pk = :pk", pk=PARTITION)
