"""A consumer without its code."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sursa_inbox.model.events.masks import best_mask
from sursa_inbox.model.keys import object_key

Late = Literal["skip", "deliver"]

LONGEST_TIMEOUT_BESIDE_NEW_EVENTS = 90
DEFAULT_CONCURRENCY = 5
HIGHEST_CONCURRENCY = 32  # each call has a process, and all of one consumer's are in one function
LARGEST_BATCH = 1000
LARGEST_BATCH_BYTES = 6_000_000  # of bodies. A larger event runs in a batch of its own.
MOST_CONSUMERS = 50  # an event's row holds a result for each, and every event is read with the list of them


@dataclass(frozen=True)
class Spec:
    name: str
    late: Late
    masks: tuple[str, ...]
    timeout: float
    retry_for: timedelta
    mirrors: str | None = None  # a mirror's object type
    module: str = ""  # whose import declares it
    interval: float | None = None  # seconds between the starts of two calls, from `rate`
    concurrency: int | None = None
    batch_size: int | None = None
    batch_wait: float = 0  # seconds
    renamed_to: str | None = None  # with `formerly`, the name that people use. `name` is the stored one.
    fields: tuple[str, ...] | None = None  # all that a mirror gets of an object, beside `id`

    @property
    def label(self) -> str:
        return self.renamed_to or self.name

    @property
    def most_calls(self) -> int:
        """At once: in one invocation, or in all of them if it has limits."""
        return self.concurrency or DEFAULT_CONCURRENCY

    @property
    def has_limits(self) -> bool:
        """Those that hold over all processors, and so need the consumer's lease."""
        return bool(self.interval or self.concurrency or self.batch_size)

    @property
    def fits_beside_new_events(self) -> bool:
        """Whether an invocation for new events may call it. Otherwise it has to be woken."""
        return not self.batch_size and self.timeout <= LONGEST_TIMEOUT_BESIDE_NEW_EVENTS

    def takes(self, event_type: str, partition: str) -> bool:
        if self.mirrors:
            return partition.startswith(object_key(self.mirrors, ""))
        return best_mask(self.masks, event_type) is not None
