"""The lanes that have work, by consumer, kind and due time. It lags, so what it lists is only a hint.

Lanes that wait on purpose beyond the horizon come after all others, by time alone. So the query with which the
sweeper ends its walk also finds those that have come near, and the rest cost nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial

from sursa_inbox.model.keys import stamp
from sursa_inbox.model.lanes.lane import PLANNED, WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.storage.due_index import DueEntry, DueIndex
from sursa_inbox.storage.event_rows import DueCategory

DISTANT = "~"  # sorts after every consumer's name


def sort_key(consumer: str, kind: WorkKind, due: datetime) -> str:
    return f"{consumer}#{kind}#{stamp(due)}"


def distant_key(consumer: str, kind: WorkKind, due: datetime) -> str:
    return f"{DISTANT}{stamp(due)}#{consumer}#{kind}"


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

    def count(self, consumer: str, kind: WorkKind, now: datetime) -> int:
        """Without the lanes that wait on purpose."""
        since_by = stamp(now) if kind in PLANNED else None
        return self._index.count(DueCategory.WORK, *_bounds(consumer, kind, None, None), since_by=since_by)

    def distant(self, page: int = 1000) -> Iterator[Work]:
        return map(_work, self._distant(None, page))

    def bring_near(self, last: datetime) -> Iterator[Callable[[], None]]:
        """For each distant lane that is due by then, the write that lists it with its consumer's work."""
        for entry in self._distant(last, 250):
            work = _work(entry)
            yield partial(self._index.move, entry, sort_key(work.consumer, work.kind, work.due))

    def _distant(self, last: datetime | None, page: int) -> Iterator[DueEntry]:
        return self._index.list(DueCategory.WORK, DISTANT, f"{DISTANT}{stamp(last) if last else '~'}", page)

    def heads(self, after: str = "!", before: str = "~") -> Iterator[Work]:
        """The first lane of each consumer and kind, at one call each, however many wait behind them.

        Only of the consumers whose names sort from `after` up to `before`.
        """
        while entry := next(self._index.list(DueCategory.WORK, after, before, page=1), None):
            yield (head := _work(entry))
            after = _bounds(head.consumer, head.kind, None, None)[1]

    def heads_and_nearing(self, last: datetime) -> tuple[Sequence[Work], bool]:
        """The heads, and whether any distant lane is due by then."""
        heads, after, before = [], "!", f"{DISTANT}{stamp(last)}"
        while entry := next(self._index.list(DueCategory.WORK, after, before, page=1), None):
            if entry.due.startswith(DISTANT):
                break
            heads.append(head := _work(entry))
            after = _bounds(head.consumer, head.kind, None, None)[1]
        return heads, entry is not None


def _bounds(consumer: str, kind: WorkKind, first: datetime | None, last: datetime | None) -> tuple[str, str]:
    prefix = f"{consumer}#{kind}#"
    return prefix + (stamp(first) if first else ""), prefix + (stamp(last) if last else "~")


def _work(entry: DueEntry) -> Work:
    consumer, kind, due = entry.due.split("#")
    if entry.due.startswith(DISTANT):
        due, consumer, kind = consumer.removeprefix(DISTANT), kind, due
    return Work(
        consumer,
        entry.key[0],
        WorkKind(kind),
        datetime.fromisoformat(due),
        entry.since,
        max(entry.notices, 1),
    )
