"""The rows of a mirror's comparison: the ids that were listed, the reads to make, and what those corrected."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from hashlib import sha256
from itertools import chain

from sursa_inbox import clock
from sursa_inbox.model.lanes.job import Task
from sursa_inbox.model.mirrors.mirror_comparison import Correction, MirrorComparison
from sursa_inbox.storage import formats
from sursa_inbox.storage.table import FORMAT, Item, Table

ID_BYTES = 8
MOST_IN_A_PART = 800  # keeps a row within DynamoDB's item size, however long the ids are
PARTS_KEPT = timedelta(days=7)  # a comparison that is older starts anew
CORRECTIONS_KEPT = timedelta(days=90)


def short_id(partition: str) -> bytes:
    return sha256(partition.encode()).digest()[:ID_BYTES]


class ListedIds:
    """A set of short ids. It spills to a temporary file, so memory does not grow with the list."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.execute("CREATE TABLE listed (id PRIMARY KEY) WITHOUT ROWID")

    def add(self, ids: Iterable[bytes]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO listed VALUES (?)", ((each,) for each in ids))

    def __contains__(self, partition: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM listed WHERE id = ?", [short_id(partition)]).fetchone())

    def close(self) -> None:
        self._db.close()


class Comparisons:
    def __init__(self, table: Table) -> None:
        self._table = table

    def add_parts(self, comparison: MirrorComparison, ids: Sequence[bytes], tasks: Sequence[Task]) -> int:
        """Returns how many parts it has now. A step that is made again after a crash overwrites its own."""
        number = comparison.parts
        for start in range(0, max(len(ids), len(tasks)), MOST_IN_A_PART):
            number += 1
            chosen = slice(start, start + MOST_IN_A_PART)
            self._table.put(
                {
                    "pk": _partition(comparison.id),
                    "sk": _part(number),
                    "ids": b"".join(ids[chosen]) or None,
                    "tasks": [formats.processing.TASK.dump(task) for task in tasks[chosen]] or None,
                    "expires_at": int((clock.now() + PARTS_KEPT).timestamp()),
                }
            )
        return number

    def ids(self, comparison: MirrorComparison) -> Iterator[bytes]:
        for joined in (part.get("ids", b"") for part in self._parts(comparison)):
            yield from (joined[start : start + ID_BYTES] for start in range(0, len(joined), ID_BYTES))

    def tasks(self, comparison: MirrorComparison) -> Iterator[Task]:
        lines = chain.from_iterable(part.get("tasks", ()) for part in self._parts(comparison))
        return map(formats.processing.TASK.load, lines)

    def note_correction(self, comparison_id: str, correction: Correction) -> None:
        changes = {"format": FORMAT, "expires_at": int((clock.now() + CORRECTIONS_KEPT).timestamp())}
        self._table.update((_partition(comparison_id), "corrections"), changes, add={correction.value: 1})

    def corrections(self, comparison: MirrorComparison) -> dict[Correction, int]:
        row = self._table.get((_partition(comparison.id), "corrections")) if comparison.reads else None
        return {each: (row or {}).get(each, 0) for each in Correction}

    def _parts(self, comparison: MirrorComparison) -> Iterator[Item]:
        if not comparison.parts:
            return iter(())
        return self._table.query(
            "#pk = :pk AND #sk BETWEEN :first AND :last",
            page=4,
            pk=_partition(comparison.id),
            first=_part(1),
            last=_part(comparison.parts),
        )


def _partition(comparison_id: str) -> str:
    return f"comparison#{comparison_id}"


def _part(number: int) -> str:
    return f"part#{number:09}"
