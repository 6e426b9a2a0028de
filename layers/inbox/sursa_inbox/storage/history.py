"""Finding events for an operator: by time, by id and by object. Never by a scan."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

from sursa_inbox.model.events.stored_event import Source, State, StoredEvent
from sursa_inbox.model.keys import key, stamp
from sursa_inbox.storage import event_rows as rows
from sursa_inbox.storage.table import Key, Table

RECEIVED_BETWEEN = "#timeline = :timeline AND #received_at BETWEEN :first AND :last"


@dataclass(frozen=True)
class Arrival:
    key: Key
    received_at: datetime
    type: str
    source: Source


class History:
    def __init__(self, table: Table) -> None:
        self._table = table

    def received(
        self,
        first: datetime | None = None,
        last: datetime | None = None,
        *,
        newest_first: bool = False,
        page: int = 500,
    ) -> Iterator[Arrival]:
        if first and last and first > last:  # which DynamoDB would refuse
            return
        items = self._table.query(
            RECEIVED_BETWEEN,
            index="by-time",
            consistent=False,
            page=page,
            newest_first=newest_first,
            **_span(first, last),
        )
        for item in items:
            received_at = datetime.fromisoformat(item["received_at"])
            yield Arrival((item["pk"], item["sk"]), received_at, item["type"], Source(item["source"]))

    def count_received(self, first: datetime, last: datetime) -> int:
        return self._table.count(RECEIVED_BETWEEN, index="by-time", consistent=False, **_span(first, last))

    def count_waiting(self, partition: str, consumer: str) -> int:
        return self._table.count(
            "#pk = :pk AND begins_with(#open_key, :wait)",
            index="open-events",
            only="contains(#waiting, :consumer)",
            pk=partition,
            wait=State.WAIT,
            consumer=consumer,
        )

    def read(self, keys: Iterable[Key]) -> Iterator[StoredEvent]:
        """In the order given, and without those that have expired since they were listed."""
        remaining = iter(keys)
        while portion := list(islice(remaining, 100)):
            items = self._table.get_many(portion)
            yield from (rows.from_item(items[each]) for each in portion if each in items)

    def with_id(self, event_id: str) -> list[StoredEvent]:
        """Takes the id as Sursa gives it, or as it is listed. An unreadable body may share it with an event."""
        for name in dict.fromkeys((key(event_id), event_id)):
            items = self._table.query("#id = :id", index="by-id", consistent=False, id=name[:1000])
            if records := list(
                self.read((item["pk"], item["sk"]) for item in items if "lane#" not in item["sk"])
            ):
                return sorted(records, key=lambda record: record.sort)
        return []

    def of_object(self, partition: str) -> Iterator[StoredEvent]:
        """In no useful order."""
        items = self._table.query("#pk = :pk", only="attribute_exists(#state)", pk=partition)
        return map(rows.from_item, items)


def _span(first: datetime | None, last: datetime | None) -> dict[str, Any]:
    return {
        "timeline": rows.TIMELINE,
        "first": stamp(first) if first else "!",
        "last": stamp(last) if last else "~",
    }
