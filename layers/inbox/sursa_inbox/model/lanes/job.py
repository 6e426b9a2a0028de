"""Bulk work that goes on in AWS at a bounded rate: one task for each object, or several for a large one.

A job hands its consumer only the next few objects, so that a cancel stops all the others, and none halfway.
"""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from math import ceil
from typing import Self

from sursa_inbox.model.consumers.consumer_state import ConsumerState
from sursa_inbox.model.consumers.spec import DEFAULT_CONCURRENCY, Spec
from sursa_inbox.model.lanes.command import Action

CREDIT = timedelta(seconds=2)  # after a lull, no more than this much work goes at once
SECONDS_AHEAD = 4  # of work that the consumer is given, which covers the time between two looks
MOST_OPEN = 2000  # keeps a job within DynamoDB's item size


@dataclass(frozen=True)
class Task:
    partition: str
    events: tuple[str, ...] = ()
    weight: int = 1  # how many events it sets going
    mark: str | None = None  # for a sync: of the item that Sursa listed
    unlisted: bool = False  # for a comparison: the list lacked the object


@dataclass(frozen=True)
class Job:
    id: str
    action: Action
    consumer: str
    rate: float  # events a second
    total: int
    fingerprint: str  # the same for the same request
    next_at: datetime
    started: int = 0  # how many tasks
    changes_only: bool = False  # a comparison's sync
    objects: int = 0  # 0 if each task is one
    began_at: datetime | None = None
    claimed: int = 0  # the tasks up to this one may be starting
    # The objects that have yet to run, each with its last task.
    open: dict[str, int] = field(default_factory=dict)
    ran: int = 0  # objects
    parked: int = 0  # objects, which are left to an operator
    cancelled: bool = False  # `total` then ends with the last object that it had begun

    @property
    def is_starting_tasks(self) -> bool:
        return self.started < self.total

    @property
    def all_objects(self) -> int:
        return self.objects or self.total

    def most_under_way(self, spec: Spec | None, state: ConsumerState) -> int:
        """How many objects the consumer is given at once, beside those that wait for a retry."""
        if state.paused:
            return 0
        if state.breaker_open:
            return 1  # for it to probe with
        calls = 2 * spec.most_calls if spec and spec.has_limits else 4 * DEFAULT_CONCURRENCY
        if spec and spec.interval:
            calls = 1 + ceil(SECONDS_AHEAD / spec.interval)
        elif not (spec and spec.concurrency):
            calls = max(calls, ceil(SECONDS_AHEAD * self.rate / ((spec and spec.batch_size) or 1)))
        return min(calls * ((spec and spec.batch_size) or 1), MOST_OPEN)

    def paced(self, weight: int, now: datetime) -> Self:
        return replace(self, next_at=max(self.next_at, now - CREDIT) + timedelta(seconds=weight / self.rate))
