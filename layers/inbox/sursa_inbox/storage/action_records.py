"""What operators have changed. The rows are in the partition that consumers' code may not write."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.model.action_record import ACTIONS_KEPT, ActionRecord
from sursa_inbox.model.keys import digest, stamp
from sursa_inbox.storage import formats
from sursa_inbox.storage.setup import PARTITION
from sursa_inbox.storage.table import Item, Table

IN_RANGE = "#pk = :pk AND #sk BETWEEN :first AND :last"
EVER = datetime(2000, 1, 1, tzinfo=UTC)


class ActionRecords:
    """A record is listed by time. A copy under each of its subjects lets one query find those of an event."""

    def __init__(self, table: Table, retention: timedelta) -> None:
        self._table = table
        self._kept = max(ACTIONS_KEPT, retention)

    def put(self, record: ActionRecord, subjects: list[str]) -> None:
        expiry = int((record.at + self._kept).timestamp())
        row = {"pk": PARTITION, "document": formats.endpoint.ACTION_RECORD.dump(record), "expires_at": expiry}
        for sort in _sort_keys(record, subjects):
            self._table.put(row | {"sk": sort})

    def remove(self, record: ActionRecord, subjects: list[str]) -> None:
        for sort in _sort_keys(record, subjects):
            self._table.delete((PARTITION, sort))

    def between(self, since: datetime | None, until: datetime | None) -> Iterator[ActionRecord]:
        """Newest first, and those of one instant by their ids, from the last."""
        first, last = stamp(max(since or EVER, EVER)), stamp(max(until, EVER)) if until else "~"
        return self._read(f"action#{first}", f"action#{last}~") if first <= last else iter(())

    def about(self, subject: str) -> Iterator[ActionRecord]:
        """Newest first."""
        return self._read(_prefix(subject), f"{_prefix(subject)}~")

    def _read(self, first: str, last: str) -> Iterator[ActionRecord]:
        items = self._table.query(IN_RANGE, newest_first=True, pk=PARTITION, first=first, last=last)
        return (formats.endpoint.ACTION_RECORD.load(item["document"]) for item in items if _is_kept(item))


def _is_kept(item: Item) -> bool:
    """DynamoDB may take days to delete a row that has expired."""
    return bool(item["expires_at"] > clock.now().timestamp())


def _prefix(subject: str) -> str:
    return f"action-on#{digest(subject)[:32]}#"


def _sort_keys(record: ActionRecord, subjects: list[str]) -> list[str]:
    return [f"{prefix}{stamp(record.at)}#{record.id}" for prefix in ("action#", *map(_prefix, subjects))]
