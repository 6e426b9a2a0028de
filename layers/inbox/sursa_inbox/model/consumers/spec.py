"""A consumer without its code."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from sursa_inbox.model.consumers.timing import Debounce, TimerRule
from sursa_inbox.model.events.masks import any_covers, best_mask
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
    debounces: tuple[Debounce, ...] = ()
    timers: tuple[TimerRule, ...] = ()

    @property
    def label(self) -> str:
        return self.renamed_to or self.name

    @property
    def most_calls(self) -> int:
        """At once: in one invocation, or in all of them if it has limits."""
        return self.concurrency or DEFAULT_CONCURRENCY

    @property
    def has_limits(self) -> bool:
        """Whether it has limits that hold over all processors, and so need the consumer's lease."""
        return bool(self.interval or self.concurrency or self.batch_size)

    @property
    def fits_beside_new_events(self) -> bool:
        """Whether an invocation for new events may call it. Otherwise it has to be woken."""
        return not self.batch_size and self.timeout <= LONGEST_TIMEOUT_BESIDE_NEW_EVENTS

    def takes(self, event_type: str, partition: str) -> bool:
        if self.mirrors:
            return partition.startswith(object_key(self.mirrors, ""))
        return best_mask(self.masks, event_type) is not None

    @property
    def unless(self) -> set[str]:
        """The masks that cancel anything."""
        rules: tuple[Debounce | TimerRule, ...] = (*self.debounces, *self.timers)
        return {mask for rule in rules for mask in rule.unless}

    @property
    def all_masks(self) -> list[str]:
        """Those of its handlers, its timers and each `unless`."""
        return sorted({*self.masks, *(mask for each in self.timers for mask in each.masks), *self.unless})

    def is_cancelled_by(self, event_type: str) -> bool:
        return any_covers(self.unless, event_type)

    def debounce_of(self, event_type: str) -> Debounce | None:
        if self.mirrors or not self.debounces:
            return next(iter(self.debounces), None)
        mask = best_mask(self.masks, event_type)
        return next((each for each in self.debounces if mask in each.masks), None)

    def timer(self, name: str) -> TimerRule | None:
        return next((each for each in self.timers if each.name == name), None)

    def timers_for(self, event_type: str) -> list[TimerRule]:
        return [each for each in self.timers if any_covers(each.masks, event_type)]

    def watches(self, event_type: str) -> bool:
        """Whether such an event sets a timer or cancels anything, with or without a handler."""
        if not (self.timers or self.debounces):
            return False
        return bool(self.timers_for(event_type)) or self.is_cancelled_by(event_type)
