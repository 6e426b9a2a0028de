"""One object's lanes during a pass."""

from collections.abc import Callable
from datetime import datetime, timedelta

from sursa_inbox import clock
from sursa_inbox.model.lane import Block, Lane
from sursa_inbox.model.stored_event import StoredEvent
from sursa_inbox.storage.lanes import Lanes

Step = Callable[[Lane], Lane]

CLOCK_SKEW = timedelta(seconds=2)  # between two functions


class ObjectLanes:
    def __init__(self, store: Lanes, partition: str) -> None:
        self._store = store
        self._partition = partition
        self.stored, self.facts = store.with_facts(partition)
        self.draining: set[str] = set()  # the lanes that are working through their backlog
        self._synced: dict[str, tuple[datetime, int]] = {}  # per mirror: when it read, and in which listing
        self._listings = 0

    def __getitem__(self, consumer: str) -> Lane:
        return self.stored.get(consumer) or Lane(self._partition, consumer)

    def change(self, consumer: str, step: Step, *, force: bool = False) -> None:
        self.stored[consumer] = self._store.change(self[consumer], step, force=force)

    def change_at(self, event: StoredEvent, consumer: str, step: Step) -> None:
        """Take `step` at an event whose turn has come, which shows that no older one still waits."""
        if consumer in self.draining:
            self.change(consumer, lambda lane: step(lane.drained_to(event)))
        else:
            self.change(consumer, step)

    def block(self, event: StoredEvent, consumer: str, block: Block, step: Step = lambda lane: lane) -> None:
        self.change_at(event, consumer, lambda lane: step(lane).blocked(event, block, clock.now()))
        self.draining.discard(consumer)

    def holds_back(self, event: StoredEvent, consumer: str) -> bool:
        return consumer not in self.draining and self[consumer].holds_back(event)

    def note_listing(self) -> None:
        self._listings += 1

    def note_sync(self, mirror: str, started: datetime) -> None:
        self._synced[mirror] = started, self._listings

    def already_synced(self, event: StoredEvent, mirror: str) -> bool:
        """Whether the mirror has read the object since this event was stored."""
        if mirror not in self._synced:
            return False
        started, listing = self._synced[mirror]
        long_before = event.received_at + CLOCK_SKEW < started and mirror not in event.reruns
        return listing == self._listings or long_before

    def oldest_draining(self) -> datetime | None:
        return min(filter(None, (self[name].backlog_from for name in self.draining)), default=None)
