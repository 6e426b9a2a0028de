"""The working set of a replay's plan, in a temporary file so that memory does not grow with it."""

import pickle
import sqlite3
import weakref
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice

from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.lanes.job import Task
from sursa_inbox.storage.table import Key


def _temporary(owner: object, schema: str) -> sqlite3.Connection:
    """SQLite removes the file. The console may make a plan in one thread and apply it in another."""
    db = sqlite3.connect("", check_same_thread=False)
    db.execute(schema)
    weakref.finalize(owner, db.close)
    return db


class Tasks(Collection[Task]):
    """Those of one object are added one after another."""

    def __init__(self) -> None:
        self._db = _temporary(self, "CREATE TABLE tasks (task BLOB)")
        self._length = self.events = self.objects = 0
        self._last_partition: str | None = None

    def add(self, task: Task) -> None:
        self._db.execute("INSERT INTO tasks VALUES (?)", (pickle.dumps(task),))
        self._length += 1
        self.events += task.weight
        self.objects += task.partition != self._last_partition
        self._last_partition = task.partition

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Task]:
        for (task,) in self._db.execute("SELECT task FROM tasks ORDER BY rowid"):
            yield pickle.loads(task)

    def __contains__(self, task: object) -> bool:
        return any(task == each for each in self)

    def __getitem__(self, index: int) -> Task:
        return next(islice(self, range(self._length)[index], None))


class Spool:
    """Events by object, with no body and no error message."""

    def __init__(self) -> None:
        columns = "object TEXT, sort TEXT, chosen INTEGER, event BLOB, PRIMARY KEY (object, sort)"
        self._db = _temporary(self, f"CREATE TABLE events ({columns})")

    def add(self, event: StoredEvent, *, chosen: bool) -> None:
        row = (*event.key, chosen, pickle.dumps(replace(event.without_content(), erased=event.erased)))
        self._db.execute("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)", row)

    def lacks(self, key: Key) -> bool:
        """Whether this is an event that is not here, of an object that is."""
        query = """SELECT EXISTS (SELECT 1 FROM events WHERE object = :object)
            AND NOT EXISTS (SELECT 1 FROM events WHERE object = :object AND sort = :sort)"""
        return bool(self._db.execute(query, {"object": key[0], "sort": key[1]}).fetchone()[0])

    def partitions(self) -> Iterator[str]:
        return (name for (name,) in self._db.execute("SELECT DISTINCT object FROM events ORDER BY object"))

    def count_partitions(self) -> int:
        return int(self._db.execute("SELECT count(DISTINCT object) FROM events").fetchone()[0])

    def events(self, partition: str) -> tuple[list[StoredEvent], list[StoredEvent]]:
        """All of the object's, and the chosen ones."""
        rows = self._db.execute("SELECT event, chosen FROM events WHERE object = ?", (partition,))
        events = [(pickle.loads(event), chosen) for event, chosen in rows]
        return [event for event, _ in events], [event for event, chosen in events if chosen]
