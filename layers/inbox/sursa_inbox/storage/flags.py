"""The row that every processor reads with each event. It has what they must know of the consumers."""

from dataclasses import dataclass
from datetime import datetime

from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.keys import digest, stamp
from sursa_inbox.storage import event_rows
from sursa_inbox.storage.table import FORMAT, Item, Key, Table

KEY = ("inbox", "controls")
MOST_EVENTS_READ = 50  # in one call with this row


@dataclass(frozen=True)
class ConsumerFlags:
    item: Item

    def members(self, attribute: str) -> frozenset[str]:
        return frozenset(self.item.get(attribute, ()))

    def time(self, attribute: str) -> datetime | None:
        return datetime.fromisoformat(self.item[attribute]) if attribute in self.item else None


class FlagsRow:
    def __init__(self, table: Table) -> None:
        self._table = table
        self.last_read = ConsumerFlags({})  # of any age, so only for a flag that is never taken back

    def read(self) -> ConsumerFlags:
        self.last_read = flags = ConsumerFlags(self._table.get(KEY) or {})
        return flags

    def read_with_all(self, events: list[Key]) -> tuple[list[StoredEvent | None], ConsumerFlags]:
        """In one call, so that the flags are fresh for every event and cost no call of their own."""
        items = self._table.get_many([*events, KEY])
        found = [event_rows.from_item(items[key]) if key in items else None for key in events]
        return found, ConsumerFlags(items.get(KEY, {}))

    def update(self, changes: Item, add: Item | None = None, discard: Item | None = None) -> ConsumerFlags:
        return ConsumerFlags(self._table.update(KEY, changes | {"format": FORMAT}, add=add, discard=discard))

    def swap(self, attribute: str, read: str | None, value: str) -> None:
        """Raises ConditionFailed unless the attribute is still as read."""
        unchanged = f"#{attribute} = :read" if read else f"attribute_not_exists(#{attribute})"
        self._table.update(KEY, {attribute: value, "format": FORMAT}, unchanged, read=read)

    def advance(self, attribute: str, moment: datetime) -> None:
        if (stored := self.read().time(attribute)) is None or stored < moment:
            self.update({attribute: stamp(moment)})


def object_mark(partition: str) -> str:
    """A short stand-in for an object, which keeps the row small."""
    return digest(partition)[:12]
