"""Which of a consumer's lanes go into its next call."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sursa_inbox.model.consumers.limits import places
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.scheduler.due_lanes import PRIORITY
from sursa_inbox.scheduler.moment import LONG_AGO
from sursa_inbox.scheduler.news import Candidate


def next_call(
    spec: Spec, ready: Collection[Candidate], *, more_coming: bool, centre: datetime | None = None
) -> list[tuple[Candidate, int]]:
    """The lanes, each with its number of places. Empty if a fuller batch or a smaller half is on its way.

    The oldest go first, or those nearest to `centre`.
    The halves of a split batch keep to themselves. The smallest go first, so that an outage soon shows.
    """

    def rank(lane: Candidate) -> tuple[int, timedelta]:
        return PRIORITY[lane.work.kind], abs(lane.work.due - (centre or LONG_AGO))

    if not spec.batch_size:
        return [(min(ready, key=rank), 1)]

    def limit(lane: Candidate, size: int = spec.batch_size) -> int:
        return min(lane.batch_limit or size, size)

    room = smallest = min(map(limit, ready))
    chosen = []
    for lane in sorted(ready, key=rank):
        if room and limit(lane) == smallest:
            chosen.append((lane, taken := min(places(spec, lane.work), room)))
            room -= taken
    return [] if more_coming and (room or smallest < spec.batch_size) else chosen
