"""The index by due time. It lags, so whatever it lists is checked by a conditional write."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.aws.event_rows import Shelf
from sursa_inbox.aws.table import ConditionFailed, Key, Table
from sursa_inbox.rules.keys import stamp

STILL_DUE = "#agenda = :shelf AND #due_at = :due"


@dataclass(frozen=True)
class Listed:
    key: Key
    shelf: Shelf
    due: str
    since: datetime | None
    notices: int


class Agenda:
    def __init__(self, table: Table) -> None:
        self._table = table

    def list(self, shelf: Shelf, first: str = "!", last: str = "~", page: int = 250) -> Iterator[Listed]:
        items = self._table.query(
            "#agenda = :shelf AND #due_at BETWEEN :first AND :last",
            index="by-due-time",
            consistent=False,
            page=page,
            shelf=shelf,
            first=first,
            last=last,
        )
        for item in items:
            since = datetime.fromisoformat(item["since"]) if "since" in item else None
            yield Listed((item["pk"], item["sk"]), shelf, item["due_at"], since, item.get("notices", 0))

    def count(self, shelf: Shelf) -> int:
        return self._table.count("#agenda = :shelf", index="by-due-time", consistent=False, shelf=shelf)

    def wake(self, paused: Listed, due: datetime) -> bool:
        """Give a paused lane a due time."""
        changes = {"agenda": Shelf.LANES, "due_at": stamp(due), "since": stamp(clock.now())}
        try:
            self._table.update(paused.key, changes, STILL_DUE, shelf=paused.shelf, due=paused.due)
        except ConditionFailed:
            return False
        return True

    def postpone(self, listed: Listed, until: datetime) -> bool:
        """Move only the due time, and only if it is as listed."""
        changes = {"due_at": stamp(until), "notices": listed.notices + 1}
        try:
            self._table.update(listed.key, changes, STILL_DUE, shelf=listed.shelf, due=listed.due)
        except ConditionFailed as failure:
            # botocore may have repeated a write that succeeded.
            return failure.found is not None and failure.found.get("due_at") == stamp(until)
        return True
