"""Bulk work that goes on in AWS at a bounded rate: one task for each object."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

from sursa_inbox.model.lanes.command import Action

CREDIT = timedelta(seconds=2)  # after a lull, no more than this much work goes at once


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
    started: int = 0  # tasks
    changes_only: bool = False  # a comparison's sync

    def paced(self, weight: int, now: datetime) -> Self:
        return replace(self, next_at=max(self.next_at, now - CREDIT) + timedelta(seconds=weight / self.rate))
