"""The attempts at an event, and what keeps a lane from moving."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum

from sursa_inbox.model.endpoint.scope import Location
from sursa_inbox.model.events.stored_event import Failure

REMEMBERED_FAILURES = 3  # keeps a lane within DynamoDB's item size

# An attempt is stored as this failure before its handler starts, so that a crash counts as one.
DIED = "The processor died, or lost its connection to the table, during this attempt."


class BlockReason(StrEnum):
    RETRYING = "retrying"
    PARKED = "parked"
    CONFIRMING = "confirming"  # the object looks gone, and the feed may yet explain that
    NOT_LOADED = "not-loaded"
    DEBOUNCING = "debouncing"
    # No lane is stored with these two. They are the consumer's state, which operators are shown as the lane's.
    BREAKER_OPEN = "resting"
    PAUSED = "paused"


@dataclass(frozen=True)
class Block:
    """Why the lane does not move, at which event, and until when (None: until someone acts)."""

    reason: BlockReason
    event: str
    until: datetime | None = None
    latest: datetime | None = None  # a debounce ends by then, however many events follow
    is_debounced: bool = False  # the event has a debounced handler, so a newer one may end it


@dataclass(frozen=True)
class Absence:
    """The first of the reads in a row that have not found the object in scope."""

    since: datetime
    found_in: Location | None = None  # outside the scope. None after a 404.


@dataclass(frozen=True)
class Attempts:
    """The attempts at an event that has not succeeded yet. Without a retry time, it is parked."""

    total: int = 0
    used: int = 0  # the attempts that count towards parking
    retry_at: datetime | None = None
    failures: tuple[Failure, ...] = ()
    absence_doubted: bool = False  # parked because the object looks gone, and nothing explains that
    absence: Absence | None = None  # while nothing explains it
    absence_accepted: bool = False  # by an operator
    put_off_at: datetime | None = None  # when the handler first asked for a wait
    asked_at: datetime | None = None  # and when it last did

    def failed(self, failure: Failure, retry_at: datetime | None) -> "Attempts":
        failures = (*self.failures, failure)[-REMEMBERED_FAILURES:]
        return Attempts(
            self.total + 1, self.used + 1, retry_at, failures, absence_accepted=self.absence_accepted
        )

    def block(self, event: str) -> Block:
        if self.retry_at is None:
            return Block(BlockReason.PARKED, event)
        return Block(BlockReason.CONFIRMING if self.absence else BlockReason.RETRYING, event, self.retry_at)
