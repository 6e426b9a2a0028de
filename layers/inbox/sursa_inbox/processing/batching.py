"""Which of a consumer's lanes go into its next call, and when a batch has waited enough."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from sursa_inbox.model.lane import MOST_IN_A_BATCH, UNTRIED
from sursa_inbox.model.spec import Spec
from sursa_inbox.processing.backlog import Backlog
from sursa_inbox.processing.due_lanes import PRIORITY
from sursa_inbox.storage.work_index import Work


@dataclass(eq=False)
class OpenLane:
    """A lane that the pass has taken."""

    work: Work
    backlog: Backlog
    probe: bool
    opened_at: datetime


def places(spec: Spec, work: Work) -> int:
    """How many of a call's places the lane could fill."""
    return 1 if spec.mirrors else min(work.events, spec.batch_size or 1, MOST_IN_A_BATCH)


def fills_at(spec: Spec, waiting: Iterable[Work], now: datetime) -> datetime | None:
    """When the untried lanes may run. None if there are none."""
    untried = [work for work in waiting if work.kind in UNTRIED]
    sizes = [places(spec, work) for work in untried if work.due <= now]
    if sum(sizes) >= (spec.batch_size or 1) or MOST_IN_A_BATCH in sizes:
        return now
    oldest = min((work.due for work in untried), default=None)
    return oldest and oldest + timedelta(seconds=spec.batch_wait)


def next_call(spec: Spec, ready: Sequence[OpenLane], *, more_coming: bool) -> list[tuple[OpenLane, int]]:
    """The lanes, each with its number of places. Empty if a fuller batch is on its way.

    The halves of a split batch keep to themselves. The smallest go first, so that an outage soon shows.
    """
    if not spec.batch_size:
        return [(min(ready, key=lambda lane: PRIORITY[lane.work.kind]), 1)]

    def limit(lane: OpenLane, size: int = spec.batch_size) -> int:
        return 1 if lane.probe else min(lane.backlog.lane.batch_limit or size, size)

    room = smallest = min(map(limit, ready))
    chosen = []
    for lane in sorted(ready, key=lambda lane: (PRIORITY[lane.work.kind], lane.work.due)):
        if room and limit(lane) == smallest:
            chosen.append((lane, taken := min(places(spec, lane.work), room)))
            room -= taken
    return [] if room and more_coming else chosen
