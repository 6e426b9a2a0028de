"""Finding a consumer's due lanes: in the index, and by name, since the index lags."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import islice, takewhile

from sursa_inbox import clock
from sursa_inbox.model.lanes.lane import PLANNED, WorkKind
from sursa_inbox.model.lanes.work import Work, work_of
from sursa_inbox.processing.invocation import Invocation
from sursa_inbox.scheduler.due_lanes import PRIORITY
from sursa_inbox.scheduler.instructions import ListLanes
from sursa_inbox.scheduler.news import LanesListed, News
from sursa_inbox.scheduler.tuning import LOOK_AHEAD, PAGE


class LaneListing:
    def __init__(self, invocation: Invocation) -> None:
        self._invocation = invocation
        self._index = invocation.inbox.work_index
        # The index goes on listing these for a while after their lanes change.
        self._seen: dict[str, set[Work]] = defaultdict(set)
        self._pages: dict[str, int] = {}

    def list(self, told: ListLanes) -> tuple[News]:
        """A probe is listed afresh, since the scheduler may have forgotten the lanes that it was given."""
        name, works = told.consumer, list[Work]()
        if told.page:
            self._seen[name].clear()
        if told.named or told.kinds is None:
            works += self._named(told)
        if told.kinds is None:
            self._seen[name].clear()
            # Most consumers have few lanes, and one call then lists all kinds.
            if len(few := list(islice(self._index.of_consumer(name, PAGE + 1), PAGE + 1))) <= PAGE:
                self._seen[name].update(few := list(filter(_is_in_sight, few)))
                return (LanesListed(name, (*works, *(each for each in few if each.kind in PRIORITY))),)
        more: dict[WorkKind, datetime] = {}
        size = told.page or self._pages.get(name, PAGE)
        for kind in PRIORITY if told.kinds is None else told.kinds:
            for listed in self._directions(name, kind, told.centre, size):
                page = list(
                    islice(
                        (each for each in takewhile(_is_in_sight, listed) if each not in self._seen[name]),
                        size,
                    )
                )
                self._seen[name].update(page)
                works += page
                if len(page) == size:
                    more[kind] = min(page[-1].due, more.get(kind, page[-1].due))
        return (LanesListed(name, tuple(works), more),)

    def _named(self, told: ListLanes) -> Iterable[Work]:
        read_at = clock.now()
        lanes, flags = self._invocation.inbox.lanes.with_flags(told.consumer, told.named)
        spec = self._invocation.consumers(flags, read_at).deployment.specs.get(told.consumer)
        # Enough lanes must be known to tell whether a batch is full.
        self._pages[told.consumer] = max(PAGE, 2 * (spec.batch_size or 1 if spec else 1))
        return filter(None, (work_of(lane, clock.now()) for lane in lanes))

    def _directions(
        self, name: str, kind: WorkKind, centre: datetime | None, size: int
    ) -> Iterable[Iterable[Work]]:
        page = size + size // 4  # some will have been seen
        if centre is None or kind not in PLANNED:
            return [self._index.list(name, kind, page=page)]
        later = self._index.list(name, kind, first=centre, page=page)
        return [later, self._index.list(name, kind, last=centre, newest_first=True, page=page)]


def _is_in_sight(work: Work) -> bool:
    """Otherwise each sweep would set one more invocation waiting for the same debounces and timers."""
    return work.kind not in PLANNED or work.due <= clock.now() + LOOK_AHEAD
