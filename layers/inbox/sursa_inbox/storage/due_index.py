"""The index by due time. It lags, so whatever it lists is checked by a conditional write."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from sursa_inbox.model.keys import stamp
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.table import ConditionFailed, Key, Table

IN_RANGE = "#agenda = :category AND #due_at BETWEEN :first AND :last"
STILL_DUE = "#agenda = :category AND #due_at = :due"


@dataclass(frozen=True)
class DueEntry:
    key: Key
    category: DueCategory
    due: str
    since: datetime | None
    notices: int


class DueIndex:
    def __init__(self, table: Table) -> None:
        self._table = table

    def list(
        self,
        category: DueCategory,
        first: str = "!",
        last: str = "~",
        page: int = 250,
        *,
        newest_first: bool = False,
    ) -> Iterator[DueEntry]:
        items = self._table.query(
            IN_RANGE,
            index="by-due-time",
            consistent=False,
            page=page,
            newest_first=newest_first,
            category=category,
            first=first,
            last=last,
        )
        for item in items:
            since = datetime.fromisoformat(item["since"]) if "since" in item else None
            yield DueEntry((item["pk"], item["sk"]), category, item["due_at"], since, item.get("notices", 0))

    def count(
        self, category: DueCategory, first: str = "!", last: str = "~", *, since_by: str | None = None
    ) -> int:
        only = "#since <= :since" if since_by else None
        bounds = {"category": category, "first": first, "last": last, "since": since_by}
        return self._table.count(IN_RANGE, index="by-due-time", only=only, consistent=False, **bounds)

    def move(self, listed: DueEntry, due: str) -> None:
        """Unless the row has changed its place since it was listed."""
        with suppress(ConditionFailed):
            self._table.update(
                listed.key,
                {"due_at": due},
                STILL_DUE,
                return_row=False,
                category=listed.category,
                due=listed.due,
            )

    def postpone(self, listed: DueEntry, until: datetime) -> bool:
        """Move only the due time, and only if it is as listed."""
        changes = {"due_at": stamp(until), "notices": listed.notices + 1}
        try:
            self._table.update(listed.key, changes, STILL_DUE, category=listed.category, due=listed.due)
        except ConditionFailed as failure:
            # botocore may have repeated a write that succeeded.
            return failure.found is not None and failure.found.get("due_at") == stamp(until)
        return True
