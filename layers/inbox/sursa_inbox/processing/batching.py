"""Which of a consumer's lanes go into its next call."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sursa_inbox.model.consumers.limits import places
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.lanes.work import Work
from sursa_inbox.processing.backlog import Backlog
from sursa_inbox.processing.due_lanes import PRIORITY


@dataclass(eq=False)
class OpenLane:
    """A lane that the pass has taken."""

    work: Work
    backlog: Backlog
    probe: bool
    opened_at: datetime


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
