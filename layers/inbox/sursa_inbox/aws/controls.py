"""One row with what every processor must know about the consumers."""

from dataclasses import dataclass
from datetime import datetime

from sursa_inbox.aws import event_rows
from sursa_inbox.aws.table import FORMAT, Item, Key, Table
from sursa_inbox.rules.keys import digest, stamp
from sursa_inbox.rules.record import Record

KEY = ("inbox", "controls")


@dataclass(frozen=True)
class Switches:
    item: Item

    def failing(self, consumer: str) -> int:
        """On how many objects the consumer has failed since its last success or rest."""
        return len(self.item.get(f"failing:{consumer}", ()))

    def rest_ends(self, consumer: str) -> datetime | None:
        """The end of its last rest, if it has not succeeded since."""
        moment = self.item.get(f"rest:{consumer}")
        return datetime.fromisoformat(moment) if moment else None


class Controls:
    def __init__(self, table: Table) -> None:
        self._table = table

    def read_with(self, event: Key) -> tuple[Record | None, Switches]:
        """Both in one call, so that the switches are fresh for every event and cost no call of their own."""
        items = self._table.get_many([event, KEY])
        return event_rows.from_item(items[event]) if event in items else None, Switches(items.get(KEY, {}))

    def note_failure(self, consumer: str, partition: str) -> Switches:
        return self._update({}, add={f"failing:{consumer}": {digest(partition)[:12]}})

    def set_rest(self, consumer: str, ends: datetime | None) -> Switches:
        """Start a rest, or with None forget the consumer's failures."""
        return self._update({f"failing:{consumer}": None, f"rest:{consumer}": ends and stamp(ends)})

    def _update(self, changes: Item, add: Item | None = None, discard: Item | None = None) -> Switches:
        return Switches(self._table.update(KEY, changes | {"format": FORMAT}, add=add, discard=discard))
