"""A new event on an idle lane. It runs without joining a backlog, and its object files the result."""

from collections.abc import Callable
from dataclasses import dataclass

from sursa_inbox import clock
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import Order
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.model.lanes.work import work_of
from sursa_inbox.processing.open_lane import ByteBudget
from sursa_inbox.processing.share import Share
from sursa_inbox.scheduler.news import Closed


@dataclass
class Offer:
    share: Share
    event: StoredEvent
    order: Order
    with_body: Callable[[], StoredEvent]  # so that an offer which waits holds no large body

    @property
    def partition(self) -> str:
        return self.event.partition

    def gather(self, spec: Spec, room: int, budget: ByteBudget, *, probe: bool) -> Share | None:
        if spec != self.share.spec or (loaded := self.with_body()).erased != self.event.erased:
            return None
        budget.take(len(loaded.body or b""))
        self.share.add(loaded, self.order)
        return self.share

    def conclude(self, share: Share, width: int = 1) -> None:
        pass

    def give_up(self) -> None:
        self.share.failed = True

    def report(self) -> Closed:
        return Closed(self.partition, work_of(self.share.lane, clock.now()), failed=self.share.failed)
