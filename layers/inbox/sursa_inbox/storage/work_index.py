"""The lanes that have work, by consumer, kind and due time. It lags, so what it lists is only a hint."""

from collections.abc import Iterator
from datetime import datetime

from sursa_inbox.model.keys import stamp
from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.storage.due_index import DueEntry, DueIndex
from sursa_inbox.storage.event_rows import DueCategory


def sort_key(consumer: str, kind: WorkKind, due: datetime) -> str:
    return f"{consumer}#{kind}#{stamp(due)}"


class WorkIndex:
    def __init__(self, index: DueIndex) -> None:
        self._index = index

    def list(
        self,
        consumer: str,
        kind: WorkKind,
        first: datetime | None = None,
        last: datetime | None = None,
        *,
        newest_first: bool = False,
        page: int = 125,
    ) -> Iterator[Work]:
        bounds = _bounds(consumer, kind, first, last)
        return map(_work, self._index.list(DueCategory.WORK, *bounds, page, newest_first=newest_first))

    def of_consumer(self, consumer: str, page: int) -> Iterator[Work]:
        return map(_work, self._index.list(DueCategory.WORK, f"{consumer}#", f"{consumer}#~", page))

    def count(self, consumer: str, kind: WorkKind) -> int:
        return self._index.count(DueCategory.WORK, *_bounds(consumer, kind, None, None))

    def heads(self, after: str = "!", before: str = "~") -> Iterator[Work]:
        """The first lane of each consumer and kind, at one call each, however many wait behind them.

        Only of the consumers whose names sort from `after` up to `before`.
        """
        while entry := next(self._index.list(DueCategory.WORK, after, before, page=1), None):
            yield (head := _work(entry))
            after = _bounds(head.consumer, head.kind, None, None)[1]


def _bounds(consumer: str, kind: WorkKind, first: datetime | None, last: datetime | None) -> tuple[str, str]:
    prefix = f"{consumer}#{kind}#"
    return prefix + (stamp(first) if first else ""), prefix + (stamp(last) if last else "~")


def _work(entry: DueEntry) -> Work:
    consumer, kind, due = entry.due.split("#")
    return Work(
        consumer,
        entry.key[0],
        WorkKind(kind),
        datetime.fromisoformat(due),
        entry.since,
        max(entry.notices, 1),
    )
