"""The results of steps. They are rows of their event's object, so that they share its erasure."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.model.events.stored_event import StoredEvent, event_sort, split_run_id
from sursa_inbox.model.keys import digest, stamp
from sursa_inbox.storage import event_rows
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.table import Item, Key, Table

PREFIX = "step#"
USED_BY = "steps"  # on the flags row: the consumers that have stored any, so that no other looks for them
PART_BYTES = 350_000  # within DynamoDB's 400 KB for a row
# A timer's result goes on its event before its steps are removed. After a crash in between, a pause may keep the
# processor away until the event has expired, so the sweeper looks at these rows too.
LOOK_EVERY = timedelta(days=1)


@dataclass(frozen=True)
class StoredStep:
    name: str
    at: datetime
    compressed: bytes

    @property
    def text(self) -> str:
        return zlib.decompress(self.compressed).decode()


class Steps:
    def __init__(self, table: Table) -> None:
        self._table = table

    def add(self, run: StoredEvent, consumer: str, name: str, text: str) -> list[Key]:
        """The first row is written last, so that a result is there whole or not at all."""
        packed, sort = zlib.compress(text.encode(), 1), f"{_of_dispatch(run, consumer)}{digest(name)[:16]}"
        first, *rest = (packed[start : start + PART_BYTES] for start in range(0, len(packed), PART_BYTES))
        parts = {f"{sort}#{digest(text)[:16]}#{number}": part for number, part in enumerate(rest)}
        common: Item = {"pk": run.partition}
        if run.origin:
            common |= {"agenda": DueCategory.STEPS, "due_at": stamp(clock.now() + LOOK_EVERY)}
        for part_sort, part in parts.items():
            self._table.put(common | {"sk": part_sort, "zlib_result": part})
        row = {"name": name, "at": stamp(clock.now()), "zlib_result": first, "parts": list(parts) or None}
        self._table.put(common | {"sk": sort} | row)
        return [(run.partition, each) for each in (sort, *parts)]

    def of_run(self, run: StoredEvent, consumer: str) -> list[StoredStep]:
        """In the order in which they finished."""
        return _steps(self._rows(run.partition, _of_dispatch(run, consumer)))

    def of_event(self, event: StoredEvent) -> list[StoredStep]:
        """Those of every consumer and timer."""
        return _steps(self._rows(event.partition, f"{PREFIX}{event.id}#"))

    def remove_run(self, partition: str, run_id: str, consumer: str) -> tuple[str, ...]:
        """With those of its earlier dispatches. Returns their names."""
        rows = self._rows(partition, _of_run(run_id, consumer))
        self.remove([(partition, each["sk"]) for each in rows])
        return tuple(dict.fromkeys(step.name for step in _steps(rows)))

    def remove_events(self, partition: str, event_ids: Collection[str]) -> None:
        """Those of every consumer and timer."""
        rows = self._rows(partition, PREFIX)
        self.remove([(partition, each["sk"]) for each in rows if each["sk"].split("#")[1] in event_ids])

    def timer_waits(self, key: Key) -> bool:
        """Whether the timer that this row belongs to has yet to end."""
        event_id, consumer, timer = key[1].split("#")[1:4]
        item = self._table.get((key[0], event_sort(event_id)))
        return item is not None and consumer in event_rows.from_item(item).timer_run(consumer, timer).waiting

    def remove(self, keys: list[Key]) -> None:
        for key in keys:
            self._table.delete(key)

    def _rows(self, partition: str, prefix: str) -> list[Item]:
        return list(self._table.query("#pk = :pk AND begins_with(#sk, :prefix)", pk=partition, prefix=prefix))


def _of_run(run_id: str, consumer: str) -> str:
    event_id, timer = split_run_id(run_id)
    return f"{PREFIX}{event_id}#{consumer}#{timer or ''}#"


def _of_dispatch(run: StoredEvent, consumer: str) -> str:
    return f"{_of_run(run.id, consumer)}{digest(run.dispatch_id(consumer))[:8]}#"


def _steps(rows: list[Item]) -> list[StoredStep]:
    results = {row["sk"]: row["zlib_result"] for row in rows}
    return [
        StoredStep(
            row["name"],
            datetime.fromisoformat(row["at"]),
            b"".join(results[sort] for sort in (row["sk"], *row.get("parts", ()))),
        )
        for row in sorted((each for each in rows if "name" in each), key=lambda each: each["at"])
        if results.keys() >= {*row.get("parts", ())}
    ]
