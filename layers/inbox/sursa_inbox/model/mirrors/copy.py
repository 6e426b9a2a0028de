"""What a consumer was last given of an object, as its lane remembers it. It holds digests, and no content."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from sursa_inbox.model.endpoint.scope import Location
from sursa_inbox.model.keys import digest

GONE = "gone"  # the fingerprint of None


def with_fields(state: Mapping[str, Any], fields: tuple[str, ...] | None) -> dict[str, Any]:
    """What a mirror with these `fields` gets of the object."""
    return {name: value for name, value in state.items() if fields is None or name == "id" or name in fields}


def fingerprint_of(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True))[:16]


@dataclass(frozen=True)
class Sighting:
    """A read that found the object in scope."""

    read_at: datetime
    event_at: datetime | None = None  # `created_at` of the newest event that such a read followed
    location: Location = Location()  # noqa: RUF009 (it is frozen)


@dataclass(frozen=True)
class Reading:
    """A read whose answer can be handed over: the object, or that it is gone."""

    at: datetime  # when it began
    fingerprint: str = GONE  # of what is handed over
    whole: str | None = None  # of all that Sursa answered. None after a 404.
    sighting: Sighting | None = None
    left_by_scope: bool = False
    gone_as_of: datetime | None = None


@dataclass(frozen=True)
class Copy:
    is_mirror: bool = False
    # Of what the mirror has. None: not known, as during a call or after a failed one.
    fingerprint: str | None = None
    gone: bool = False  # the consumer was told so, and has not been given the object since
    left_by_scope: bool = False  # the mirror had it, until its collection or tags took it out of sight
    sighting: Sighting | None = None
    synced_at: datetime | None = None  # when the read for a mirror's last successful call began
    whole: str | None = None  # the fingerprint of the last read, before `fields`
    # A list's item may be shorter than its object, so it is also compared with the item that led to a read.
    asked_for: str | None = None  # the mark of the item for which a read waits
    read_for: str | None = None  # and of the one that the last read followed
    gone_as_of: datetime | None = None  # the time of what explained its absence

    @property
    def is_held(self) -> bool:
        """Whether the mirror has the object, or may have."""
        return self.is_mirror and self.fingerprint != GONE

    @property
    def was_never_given(self) -> bool:
        """Only reads that led to no call have made this lane, as when an object went just after it was listed."""
        return self.fingerprint == GONE and self.synced_at is None and self.sighting is None

    @property
    def checked_at(self) -> datetime | None:
        """When a read last showed that the mirror has what Sursa has, with or without a call."""
        found_at = self.sighting.read_at if self.sighting and self.fingerprint else None
        return max(filter(None, (self.synced_at, found_at)), default=None)

    def of_a_consumer(self) -> Self:
        """A consumer may have taken over a mirror's name."""
        return replace(self, is_mirror=False, fingerprint=None, synced_at=None)

    def matches(self, reading: Reading) -> bool:
        return reading.fingerprint == (self.fingerprint if self.is_mirror else GONE)

    def before_call(self, reading: Reading | None) -> Self:
        """A mirror's call may fail after it has changed the copy. Without a reading, it is given nothing."""
        if reading is None:
            return replace(self, is_mirror=True, whole=None)
        return replace(
            self._after(reading), is_mirror=True, fingerprint=None, gone=self.gone and not reading.sighting
        )

    def given(self, reading: Reading, before: Self) -> Self:
        """The consumer has what was read. `before` is this copy as it was when the read was made."""
        gone = reading.sighting is None
        left = before.left_by_scope if before.gone else reading.left_by_scope and before.sighting is not None
        same_item = before.read_for if reading.whole == before.whole else None
        return replace(
            self._after(reading),
            fingerprint=reading.fingerprint if self.is_mirror else None,
            gone=gone,
            left_by_scope=gone and left,
            gone_as_of=(reading.gone_as_of or before.gone_as_of) if gone else None,
            asked_for=None if self.asked_for == before.asked_for else self.asked_for,
            read_for=reading.whole and (before.asked_for or same_item),
        )

    def _after(self, reading: Reading) -> Self:
        return replace(self, sighting=reading.sighting or self.sighting, whole=reading.whole)
