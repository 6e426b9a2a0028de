"""What holds for all the lanes of one consumer."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

BREAKER_THRESHOLD = 10  # objects in a row on which a first attempt has failed
PROBE_EVERY = timedelta(seconds=15)  # while the breaker is open


@dataclass(frozen=True)
class ConsumerState:
    paused: bool = False
    failing_objects: int = 0  # since the last success. A retry of a known bad object does not count.
    held_until: datetime | None = None  # a downstream system has asked for a wait

    @property
    def breaker_open(self) -> bool:
        return self.failing_objects >= BREAKER_THRESHOLD

    def is_held(self, now: datetime) -> bool:
        return self.held_until is not None and self.held_until > now

    def held(self, until: datetime | None) -> "ConsumerState":
        """A shorter wait does not end a longer one."""
        return replace(self, held_until=max(filter(None, (self.held_until, until)), default=None))

    def allows_call(self, now: datetime, *, probe: bool = False) -> bool:
        return not self.paused and not self.is_held(now) and (probe or not self.breaker_open)

    def first_call_at(self, due: datetime) -> datetime | None:
        """When a lane that is due then could run. None: not until an operator resumes the consumer."""
        return None if self.paused else max(due, self.held_until or due)
