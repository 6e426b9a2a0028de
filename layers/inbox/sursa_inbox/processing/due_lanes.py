"""The order in which a consumer pass takes its lanes."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from datetime import datetime
from itertools import islice
from random import choice

from sursa_inbox import clock
from sursa_inbox.model.lanes.lane import Lane, WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.storage.work_index import WorkIndex

PAGE = 100
PROBE_AMONG = 1000
PRIORITY = {WorkKind.COMMAND: 0, WorkKind.LIVE: 1, WorkKind.RETRY: 1, WorkKind.BULK: 2}


class DueLanes:
    """Learns of lanes from the index, and from the lanes themselves, which are more up to date."""

    def __init__(self, index: WorkIndex, consumer: str) -> None:
        self._index = index
        self._consumer = consumer
        self._known: dict[str, Work] = {}
        self._listed: set[Work] = (
            set()
        )  # the index goes on listing these for a while after their lanes change
        self._centre: datetime | None = None
        self._page = PAGE
        self.has_more = False  # the index has due lanes beyond those known

    @property
    def known(self) -> Collection[Work]:
        return self._known.values()

    def fit_page(self, batch_size: int | None) -> None:
        """Enough lanes must be known to tell whether a batch is full."""
        self._page = max(PAGE, 2 * (batch_size or 1))

    def add(self, lane: Lane, not_before: datetime | None = None) -> None:
        if (work := lane.work(clock.now())) and work[0] is not WorkKind.PARKED:
            due = max(work[1], not_before or work[1])
            self._learn(Work(self._consumer, lane.partition, work[0], due, events=max(lane.queued, 1)))

    def put_back(self, work: Work, not_before: datetime) -> None:
        self._learn(replace(work, due=not_before))

    def refill(self, kinds: Collection[WorkKind], busy: Collection[str]) -> None:
        now, self.has_more = clock.now(), False
        for kind in kinds:
            if sum(each.kind is kind and each.due <= now for each in self._known.values()) >= self._page / 2:
                self.has_more = True
            elif kind is WorkKind.LIVE and self._centre:
                self._take_in(self._index.list(self._consumer, kind, first=self._centre), busy)
                self._take_in(
                    self._index.list(self._consumer, kind, last=self._centre, newest_first=True), busy
                )
            else:
                self._take_in(self._index.list(self._consumer, kind), busy)

    def pop(self, kinds: Collection[WorkKind], busy: Collection[str]) -> Work | None:
        now = clock.now()
        due = (
            each
            for each in self._known.values()
            if each.due <= now and each.kind in kinds and each.partition not in busy
        )
        work = min(due, key=self._rank, default=None)
        return work and self._known.pop(work.partition)

    def next_due(self, kinds: Collection[WorkKind]) -> datetime | None:
        return min((each.due for each in self._known.values() if each.kind in kinds), default=None)

    def pop_probe(self, *, newest: bool) -> Work | None:
        """A lane that has not failed yet says most about an outage. The newest and a random one take turns."""
        now = clock.now()
        listed = self._index.list(
            self._consumer, WorkKind.LIVE, last=now, newest_first=True, page=PAGE if newest else PROBE_AMONG
        )
        untried = [
            each for each in islice(listed, PAGE if newest else PROBE_AMONG) if each not in self._listed
        ]
        untried += [each for each in self._known.values() if each.kind is WorkKind.LIVE and each.due <= now]
        if not untried:
            return self.pop((WorkKind.RETRY, WorkKind.BULK), ())
        work = max(untried, key=lambda each: each.due) if newest else choice(untried)
        self._listed.add(work)
        self._known.pop(work.partition, None)
        return work

    def go_on_from(self, probe: Work) -> None:
        """Its neighbours came at the same time, so they are the likeliest to succeed too."""
        self._centre = probe.due
        self._known = {name: each for name, each in self._known.items() if each.kind is not WorkKind.LIVE}
        self._listed = {each for each in self._listed if each.kind is not WorkKind.LIVE}

    def _rank(self, work: Work) -> tuple[int, float]:
        if self._centre and work.kind is WorkKind.LIVE:
            return PRIORITY[work.kind], abs((work.due - self._centre).total_seconds())
        return PRIORITY[work.kind], work.due.timestamp()

    def _take_in(self, listed: Iterable[Work], busy: Collection[str]) -> None:
        """A page of those that are due, or up to the first that is not."""
        now = clock.now()
        fresh = (each for each in listed if each not in self._listed and each.partition not in busy)
        for number, work in enumerate(fresh, 1):
            self._listed.add(work)
            self._learn(work)
            self.has_more |= number == self._page
            if number == self._page or work.due > now:
                return

    def _learn(self, work: Work) -> None:
        known = self._known.get(work.partition)
        if known and (known.kind, known.due) == (work.kind, work.due):
            work = replace(work, events=max(work.events, known.events))
        if known is None or work.due <= known.due or work.kind is WorkKind.COMMAND:
            self._known[work.partition] = work
