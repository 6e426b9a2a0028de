"""One row with what every processor must know about the consumers."""

from dataclasses import dataclass
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.model.keys import digest, stamp
from sursa_inbox.model.stored_event import StoredEvent
from sursa_inbox.storage import event_rows
from sursa_inbox.storage.table import FORMAT, Item, Key, Table

KEY = ("inbox", "controls")


@dataclass(frozen=True)
class ConsumerFlags:
    item: Item

    def failing(self, consumer: str) -> int:
        """On how many objects the consumer has failed since its last success or rest."""
        return len(self.item.get(f"failing:{consumer}", ()))

    def breaker_open_until(self, consumer: str) -> datetime | None:
        """The end of its last rest, if it has not succeeded since."""
        return self._time(f"rest:{consumer}")

    def paused(self, consumer: str) -> bool:
        return consumer in self.all_paused

    @property
    def all_paused(self) -> set[str]:
        return set(self.item.get("paused", ()))

    def has_worked(self, path: str) -> bool:
        return path in self.item.get("paths", ())

    def absences(self, consumer: str) -> int:
        """How many objects were gone of late, with no event to explain it."""
        return len(self.item.get(f"absent:{consumer}", ()))

    def is_absent(self, consumer: str, partition: str) -> bool:
        return _mark(partition) in self.item.get(f"absent:{consumer}", ())

    def last_absence(self, consumer: str) -> datetime | None:
        return self._time(f"absent-at:{consumer}")

    def _time(self, attribute: str) -> datetime | None:
        return datetime.fromisoformat(self.item[attribute]) if attribute in self.item else None


class Controls:
    def __init__(self, table: Table) -> None:
        self._table = table

    def read(self) -> ConsumerFlags:
        return ConsumerFlags(self._table.get(KEY) or {})

    def pause(self, consumer: str) -> ConsumerFlags:
        return self._update({}, add={"paused": {consumer}})

    def resume(self, consumer: str) -> ConsumerFlags:
        return self._update(
            {f"failing:{consumer}": None, f"rest:{consumer}": None}, discard={"paused": {consumer}}
        )

    def read_with(self, event: Key) -> tuple[StoredEvent | None, ConsumerFlags]:
        """Both in one call, so that the flags are fresh for every event and cost no call of their own."""
        items = self._table.get_many([event, KEY])
        return event_rows.from_item(items[event]) if event in items else None, ConsumerFlags(
            items.get(KEY, {})
        )

    def note_failure(self, consumer: str, partition: str) -> ConsumerFlags:
        return self._update({}, add={f"failing:{consumer}": {_mark(partition)}})

    def set_breaker(self, consumer: str, ends: datetime | None) -> ConsumerFlags:
        """Start a rest, or with None forget the consumer's failures."""
        return self._update({f"failing:{consumer}": None, f"rest:{consumer}": ends and stamp(ends)})

    def note_working(self, path: str) -> ConsumerFlags:
        return self._update({}, add={"paths": {path}})

    def note_absence(self, consumer: str, partition: str, most: int) -> ConsumerFlags:
        """The row is read with every event, so it keeps no more objects than `most`."""
        mark = {f"absent:{consumer}": {_mark(partition)}}
        flags = self._update({f"absent-at:{consumer}": stamp(clock.now())}, add=mark)
        return self._update({}, discard=mark) if flags.absences(consumer) > most else flags

    def explain_absence(self, consumer: str, partition: str) -> ConsumerFlags:
        return self._update({}, discard={f"absent:{consumer}": {_mark(partition)}})

    def forget_absences(self, consumer: str) -> ConsumerFlags:
        return self._update({f"absent:{consumer}": None, f"absent-at:{consumer}": None})

    def _update(self, changes: Item, add: Item | None = None, discard: Item | None = None) -> ConsumerFlags:
        return ConsumerFlags(self._table.update(KEY, changes | {"format": FORMAT}, add=add, discard=discard))


def _mark(partition: str) -> str:
    return digest(partition)[:12]
