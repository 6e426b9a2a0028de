"""One consumer's lanes that are known to have work, in the order in which they are taken."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from itertools import count
from math import inf
from random import Random

from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.lanes.work import Work

PRIORITY = {WorkKind.COMMAND: 0, WorkKind.LIVE: 1, WorkKind.RETRY: 1, WorkKind.TIMER: 1, WorkKind.BULK: 2}

_Place = tuple[datetime, float, str]  # its due time, its number by arrival, and its partition


class DueLanes:
    def __init__(self) -> None:
        self.more: dict[WorkKind, datetime] = {}  # the index has further lanes of that kind, due from then on
        self.centre: datetime | None = None  # if set, the lanes nearest to it go first, and not the oldest
        self._known: dict[str, tuple[Work, _Place]] = {}
        self._places: dict[WorkKind, list[_Place]] = {kind: [] for kind in PRIORITY}
        self._arrivals = count()

    def __bool__(self) -> bool:
        return bool(self._known or self.more)

    def __contains__(self, partition: str) -> bool:
        return partition in self._known

    def __len__(self) -> int:
        return len(self._known)

    @property
    def works(self) -> Iterable[Work]:
        return (work for work, _ in self._known.values())

    def add(self, work: Work) -> None:
        """Of two reports on a lane, the more urgent holds: opening it shows which was right."""
        if work.partition in self._known:
            known = self._known[work.partition][0]
            if (known.kind, known.due) == (work.kind, work.due):
                work = replace(work, events=max(work.events, known.events))
            elif work.due > known.due and work.kind is not WorkKind.COMMAND:
                return
            self.remove(work.partition)
        place = (work.due, next(self._arrivals), work.partition)
        self._known[work.partition] = work, place
        insort(self._places[work.kind], place)

    def remove(self, partition: str) -> Work:
        work, place = self._known.pop(partition)
        del self._places[work.kind][bisect_left(self._places[work.kind], place)]
        return work

    def forget(self, kinds: Iterable[WorkKind]) -> None:
        for kind in kinds:
            for _, _, partition in self._places[kind]:
                del self._known[partition]
            self._places[kind] = []
            self.more.pop(kind, None)

    def count_due(self, kind: WorkKind, now: datetime) -> int:
        return bisect_right(self._places[kind], (now, inf, ""))

    def first_due(self, kinds: Collection[WorkKind]) -> datetime | None:
        known = [self._places[kind][0][0] for kind in kinds if self._places[kind]]
        return min(known + [due for kind, due in self.more.items() if kind in kinds], default=None)

    def peek(self, kinds: Collection[WorkKind], now: datetime) -> Work | None:
        """The next of those that are due."""
        ranked = []
        for kind in kinds:
            places, due = self._places[kind], self.count_due(kind, now)
            if self.centre is None:
                ranked += [(PRIORITY[kind], 0.0, place) for place in places[: min(due, 1)]]
            else:
                middle = min(bisect_left(places, (self.centre, 0, "")), due)
                near = places[max(middle - 1, 0) : min(middle + 1, due)]
                ranked += [
                    (PRIORITY[kind], abs((each[0] - self.centre).total_seconds()), each) for each in near
                ]
        return self._known[min(ranked)[2][2]][0] if ranked else None

    def peek_probe(self, now: datetime, random: Random | None) -> Work | None:
        """A lane that has not failed yet says most about an outage: a random one, or else the newest."""
        if not (due := self.count_due(WorkKind.LIVE, now)):
            return self.peek((WorkKind.TIMER, WorkKind.RETRY, WorkKind.BULK), now)
        return self._known[self._places[WorkKind.LIVE][random.randrange(due) if random else due - 1][2]][0]
