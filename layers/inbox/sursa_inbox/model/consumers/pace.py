"""How fast a consumer has lately gone, and what keeps it from going faster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from math import ceil
from typing import Self

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import Result
from sursa_inbox.model.lanes.lane import UNTRIED, Lane, WorkKind
from sursa_inbox.model.lanes.work import Work

BEHIND_AFTER = timedelta(seconds=30)  # of work that could run
SHORTEST_SPAN = timedelta(minutes=1)  # or a short burst would pass for a steady rate
IN_FULL_USE = 0.7  # of a limit, since the calls are sampled, and each has writes before and after it
SLOW_HANDLER = 1.0  # seconds. With a quicker one, the default processors keep up with Sursa.


def is_behind_on(lanes: Iterable[Work], spec: Spec | None, now: datetime) -> bool:
    """Whether work that has not failed has waited longer than its batch may take to fill."""
    if spec is None:
        return False
    long_ago = now - BEHIND_AFTER - timedelta(seconds=spec.batch_wait)
    return any(
        each.kind in (*UNTRIED, WorkKind.TIMER) and (each.since or each.due) <= long_ago for each in lanes
    )


def is_running_late(lane: Lane, now: datetime) -> bool:
    """A lane that is in a call is listed like one that has failed, so only its row tells."""
    return bool(lane.call(now) and lane.queued_to_run > 1 and (lane.stuck_since or now) <= now - BEHIND_AFTER)


class Limit(StrEnum):
    RATE = "rate"
    CONCURRENCY = "concurrency"
    HANDLER = "handler"
    MEMORY = "memory"
    PROCESSORS = "processors"


@dataclass(frozen=True)
class Spread:
    """In seconds."""

    median: float
    p95: float

    @classmethod
    def of(cls, milliseconds: Sequence[int]) -> Self | None:
        if not (ordered := sorted(milliseconds)):
            return None
        return cls(*(ordered[ceil(len(ordered) * share) - 1] / 1000 for share in (0.5, 0.95)))


@dataclass(frozen=True)
class Pace:
    events_a_minute: float = 0
    waited: Spread | None = None
    ran: Spread | None = None
    calls_a_second: float = 0
    calls_at_once: float = 0  # on average
    lacks_processes: bool = False  # most calls had to wait for one

    @classmethod
    def of(cls, done: Sequence[Result], weight: float, since: datetime, now: datetime) -> Self:
        """Each result stands for `weight` events. A consumer that began after `since` is timed from then."""
        if not done:
            return cls()
        busy_for = (now - min(each.at for each in done)) * (1 + 0.5 / len(done))  # with half a gap before it
        seconds = max(min(max(busy_for, SHORTEST_SPAN), now - since).total_seconds(), 1)
        times, scale = [each.time for each in done if each.time], weight / seconds
        return cls(
            len(done) * scale * 60,
            Spread.of([each.waited for each in times]),
            Spread.of([each.ran for each in times]),
            sum(1 / each.events for each in times) * scale,
            sum(each.ran / 1000 / each.events for each in times) * scale,
            sum(bool(each.for_process) for each in times) > len(times) / 2,
        )

    def limit(self, spec: Spec, objects: int, *, is_calling: bool = False) -> Limit:
        """For a consumer that is behind on so many objects, each of which has one call at a time."""
        if spec.interval and (
            self.calls_a_second * spec.interval >= IN_FULL_USE or spec.interval >= BEHIND_AFTER.seconds
        ):
            return Limit.RATE
        if self.lacks_processes:
            return Limit.MEMORY
        if (is_calling and self.ran is None) or (objects and self.calls_at_once >= objects * IN_FULL_USE):
            return Limit.HANDLER
        if spec.has_limits and self.calls_at_once >= spec.most_calls * IN_FULL_USE:
            return Limit.CONCURRENCY
        return Limit.HANDLER if self.ran and self.ran.median >= SLOW_HANDLER else Limit.PROCESSORS
