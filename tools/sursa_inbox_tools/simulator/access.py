"""Who may see what."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

ADMIN_AREAS = frozenset(
    {"person", "key", "source", "import", "job", "export", "billing", "application", "webhook"}
)
MANAGE_SCOPE = "webhooks:manage"


@dataclass(frozen=True)
class Key:
    role: str
    scopes: frozenset[str]
    collections: frozenset[str]
    data_profile: str | None

    @property
    def manages_webhooks(self) -> bool:
        return self.role == "admin" and MANAGE_SCOPE in self.scopes


@dataclass(frozen=True, slots=True)
class Place:
    """What decides an object's audience at one moment."""

    object_type: str
    collection: str | None
    tags: tuple[str, ...]
    hidden_from_profiles: frozenset[str]
    hidden_from_roles: frozenset[str]

    def visible_to(self, role: str, collections: Collection[str] | None, data_profile: str | None) -> bool:
        if data_profile in self.hidden_from_profiles or role in self.hidden_from_roles:
            return False
        if self.object_type in ADMIN_AREAS:
            return role == "admin"
        return not collections or self.collection is None or self.collection in collections


def matches(masks: Iterable[str], event_type: str) -> bool:
    return any(
        mask in ("*", event_type) or (mask.endswith(".*") and event_type.startswith(mask[:-1]))
        for mask in masks
    )
