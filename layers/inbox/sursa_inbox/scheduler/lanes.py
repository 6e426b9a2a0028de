"""Where each of one consumer's lanes is: due, being opened, ready for a call, or in one."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime

from sursa_inbox.model.lanes.lane import WorkKind
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.scheduler import tuning
from sursa_inbox.scheduler.due_lanes import DueLanes
from sursa_inbox.scheduler.news import Candidate, Closed, LanesReturned


class Lanes:
    def __init__(self) -> None:
        self.due = DueLanes()
        self.opening: dict[str, Work] = {}
        self.ready: dict[str, Candidate] = {}
        self.has_own_work = False  # this invocation has written some of it, so the index may not show it yet
        self._taken: dict[str, tuple[Work, datetime]] = {}  # those that are not in `due`, and since when
        self._filed_meanwhile: dict[str, Work] = {}
        self._stalls: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self._taken or self.due)

    def __contains__(self, partition: str) -> bool:
        return partition in self._taken or partition in self.due

    def listed(self, works: Iterable[Work]) -> None:
        for work in works:
            if work.partition not in self._taken:
                self.due.add(work)

    def filed(self, work: Work) -> None:
        self.has_own_work = True
        if work.partition in self._taken:
            self._filed_meanwhile[work.partition] = work
        elif len(self.due) < tuning.MOST_KNOWN:
            self.due.add(work)
        else:
            self.due.more[work.kind] = min(work.due, self.due.more.get(work.kind, work.due))

    def open(self, work: Work, now: datetime) -> None:
        self.opening[work.partition] = self.due.remove(work.partition)
        self._taken[work.partition] = work, now

    def take(self, work: Work, now: datetime) -> None:
        """Set the lane aside for an offer or a call, until `free`."""
        self.ready.pop(work.partition, None)
        self._taken.setdefault(work.partition, (work, now))

    def returned(self, news: LanesReturned, now: datetime) -> None:
        for lane in news.ready:
            partition = lane.work.partition
            was_in_a_call = self.opening.pop(partition, None) is None
            self.ready[partition] = lane
            has_had_its_turn = was_in_a_call and now - self._taken[partition][1] >= tuning.TIME_SLICE
            if has_had_its_turn and self.due.peek(
                (WorkKind.LIVE, WorkKind.RETRY, WorkKind.TIMER, WorkKind.BULK), now
            ):
                self.put_back([lane])
        for closed in news.closed:
            self._close(closed, now)

    def put_back(self, lanes: Iterable[Candidate]) -> None:
        for lane in list(lanes):
            del self.ready[lane.work.partition]
            self.free(lane.work.partition, lane.work)

    def _close(self, closed: Closed, now: datetime) -> None:
        partition, work = closed.partition, closed.work
        self.opening.pop(partition, None)
        work = self._taken[partition][0] if closed.failed else work
        if closed.progressed and not closed.failed:
            self._stalls.pop(partition, None)
            self.has_own_work |= work is not None
        elif work:
            wait = tuning.STALL_WAITS[min(self._stalls[partition], len(tuning.STALL_WAITS) - 1)]
            self._stalls[partition] += 1
            work = replace(work, due=max(work.due, now + wait))
        self.free(partition, work)

    def free(self, partition: str, work: Work | None = None) -> None:
        del self._taken[partition]
        for each in filter(None, (work, self._filed_meanwhile.pop(partition, None))):
            self.due.add(each)
