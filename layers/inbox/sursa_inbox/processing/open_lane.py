"""What a call needs of each of its lanes, whether that has a backlog or is offered a new event."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from sursa_inbox import threads
from sursa_inbox.model.consumers.limits import fits_in_batch
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.processing.share import Share
from sursa_inbox.scheduler.news import Candidate, Closed


@dataclass
class ByteBudget:
    """The bytes of one batch. Once an event does not fit, no later one is let in."""

    used: int = 0
    is_spent: bool = False
    _lock: Any = field(default_factory=lambda: threads.lock())

    def take(self, size: int) -> bool:
        with self._lock:
            self.is_spent |= not fits_in_batch(self.used, size)
            self.used += 0 if self.is_spent else size
            return not self.is_spent


class OpenLane(Protocol):
    @property
    def partition(self) -> str: ...

    def gather(self, spec: Spec, room: int, budget: ByteBudget, *, probe: bool) -> Share | None:
        """Finish the events at the head that need no call. Returns those that are next, up to `room`."""

    def conclude(self, share: Share, width: int = 1) -> None:
        """Take in what came of the share, with up to `width` writes at a time."""

    def give_up(self) -> None:
        """An error has left the lane in an unknown state."""

    def report(self) -> Candidate | Closed: ...
