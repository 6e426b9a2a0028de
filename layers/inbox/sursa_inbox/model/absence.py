"""Whether to believe that an object is gone. "Gone" makes the user's code delete things."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from enum import Enum, auto

from sursa_inbox.model.keys import digest
from sursa_inbox.model.scope import Location, Scope
from sursa_inbox.model.window import LEFT_TO_DELIVERIES

SHORTEST_WAIT, LONGEST_WAIT = timedelta(seconds=5), timedelta(minutes=5)


@dataclass(frozen=True)
class Sighting:
    """A lane's last read that found its object."""

    read_at: datetime
    event_at: datetime | None = None  # `created_at` of the newest event that such a read followed
    location: Location = Location()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Recheck:
    """The last time that mirrors were asked to read all that they hold again."""

    at: datetime
    scope: Scope
    narrowed_at: datetime | None = (
        None  # when the endpoint last lost its admin role or changed its data profile
    )
    owed: bool = False  # the reads have yet to be asked for
    key: str | None = None  # the reader key's fingerprint
    outdated_key: str | None = None  # that of the key from before `narrowed_at`

    def after(self, scope: Scope, key: str | None, now: datetime) -> "Recheck":
        changed = replace(self, at=now, scope=scope, key=key, owed=True)
        other_profile = scope.data_profile not in (None, self.scope.data_profile)
        if other_profile or (self.scope.admin and not scope.admin):
            return replace(changed, narrowed_at=now, outdated_key=self.key)
        if scope.data_profile != self.scope.data_profile or scope.admin != self.scope.admin:
            return replace(changed, outdated_key=None)  # widened again
        # What the narrowing hides shows only once the key follows it.
        return (
            replace(changed, narrowed_at=now)
            if self.key == self.outdated_key != key and self.key
            else changed
        )

    def requested(self) -> "Recheck":
        return replace(self, owed=False)


@dataclass(frozen=True)
class Evidence:
    """Times at which the endpoint is known to have seen the object, and to have lost it. None: not known."""

    seen: tuple[datetime | None, ...] = ()
    lost: tuple[datetime | None, ...] = ()

    @property
    def explains_absence(self) -> bool:
        seen, lost = (max(filter(None, times), default=None) for times in (self.seen, self.lost))
        return lost is not None and (seen is None or lost >= seen)


class Belief(Enum):
    GONE = auto()
    WAIT = auto()  # an explanation may still come
    DOUBT = auto()  # none has come, so a person must decide


def judge(evidence: Evidence, absent_since: datetime, checkpoint: datetime | None, now: datetime) -> Belief:
    """`checkpoint` is how far the feed has been read. Without a feed, only a delivery can still explain it."""
    if evidence.explains_absence:
        return Belief.GONE
    known_through = checkpoint or now - LEFT_TO_DELIVERIES
    return Belief.DOUBT if known_through > absent_since else Belief.WAIT


def mark(location: Location, version: object) -> str:
    """Equal for two reads if the object has stayed where it is. The version shows one that left and came back."""
    return digest(repr((location.collection, sorted(location.tags or ()), version)))[:16]


def next_check(absent_since: datetime, now: datetime) -> timedelta:
    return min(max(now - absent_since, SHORTEST_WAIT), LONGEST_WAIT)
