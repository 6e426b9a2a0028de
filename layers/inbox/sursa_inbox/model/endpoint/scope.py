"""What the endpoint may see. The feed is read with an admin key, so it shows more than that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from sursa_inbox.model.events.masks import covers

# Only in these areas can an event prove by itself that it is visible.
OPEN_AREAS = frozenset({"card", "announcement", "question"})
ADMIN_AREAS = frozenset(
    {"person", "key", "source", "import", "job", "export", "billing", "application", "webhook"}
)


class Verdict(IntEnum):
    """The strictest comes first."""

    OUTSIDE = 0
    UNPROVEN = 1
    VISIBLE = 2


@dataclass(frozen=True)
class Location:
    """Where an event or an object says that it is. None: it does not say."""

    collection: str | None = None
    tags: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Scope:
    """An endpoint's settings. No collections means all of them, and no tags means any."""

    events: tuple[str, ...]
    collections: tuple[str, ...]
    tags: tuple[str, ...] = ()
    admin: bool = False
    data_profile: str | None = None
    thin: bool = False

    @property
    def unlimited(self) -> bool:
        return self.admin and not (self.collections or self.tags or self.data_profile)

    def sees_the_same_as(self, other: "Scope") -> bool:
        """Whether the same objects are visible, whatever the masks and the payload."""
        ours, theirs = (
            (set(each.collections), set(each.tags), each.admin, each.data_profile) for each in (self, other)
        )
        return ours == theirs

    def takes(self, event_type: str) -> bool:
        return any(covers(mask, event_type) for mask in self.events)

    def judge(
        self, event_type: str, object_type: str, said: Location, read: Location | None = None
    ) -> Verdict:
        """`said` is from the event; `read` is from its object, if the reader key could read that."""
        areas = {event_type.partition(".")[0].lower(), object_type.lower()} - {""}
        if not self.takes(event_type) or (areas & ADMIN_AREAS and not self.admin):
            return Verdict.OUTSIDE
        if self.unlimited:
            return Verdict.VISIBLE
        if self.excludes(object_type, said):
            return Verdict.OUTSIDE
        tagged = not self.tags or _meet(self.tags, said.tags)
        collected = not self.collections or said.collection in self.collections
        if areas <= OPEN_AREAS and not self.data_profile and collected and tagged:
            return Verdict.VISIBLE
        if read is None or self.excludes(object_type, read):
            return Verdict.UNPROVEN
        # A key has no tags, so a read says nothing about them by succeeding.
        tagged = tagged or object_type != "card" or _meet(self.tags, read.tags)
        return Verdict.VISIBLE if tagged else Verdict.UNPROVEN

    def excludes(self, object_type: str, location: Location) -> bool:
        """Whether the location is plainly outside. A difference in letter case alone is not that plain."""
        if object_type not in OPEN_AREAS:
            return False
        named = location.collection
        if (
            self.collections
            and named is not None
            and named.casefold() not in map(str.casefold, self.collections)
        ):
            return True
        if object_type == "card" and self.tags and location.tags is not None:
            return not _meet(map(str.casefold, self.tags), map(str.casefold, location.tags))
        return False

    def includes(self, object_type: str, location: Location) -> bool:
        """Whether the location says all that the scope asks about, and is inside."""
        says_too_little = (self.collections and location.collection is None) or (
            self.tags and object_type == "card" and location.tags is None
        )
        return not (says_too_little or self.excludes(object_type, location))

    def differences(self, other: "Scope") -> list[str]:
        """Each setting in which `other` differs, in words."""
        ours, theirs = self.in_words(), other.in_words()
        return [f"{name}: {theirs[name]}, not {ours[name]}" for name in ours if ours[name] != theirs[name]]

    def in_words(self) -> dict[str, str]:
        return {
            "events": " ".join(sorted(set(self.events))),
            "collections": " ".join(sorted(set(self.collections))) or "(all)",
            "tags": " ".join(sorted(set(self.tags))) or "(any)",
            "role": "admin" if self.admin else "not admin",
            "data profile": self.data_profile or "(none)",
            "payload": "thin" if self.thin else "full",
        }


def without_data(event: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in event.items() if name != "data"}


def _meet(wanted: Iterable[str], tags: Iterable[str] | None) -> bool:
    return not set(wanted).isdisjoint(tags or ())
