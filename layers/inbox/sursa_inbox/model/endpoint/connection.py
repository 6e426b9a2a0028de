"""What the stack knows about its endpoint at Sursa."""

from dataclasses import dataclass, field
from datetime import datetime

from sursa_inbox.model.endpoint.scope import Scope


@dataclass(frozen=True)
class Endpoint:
    """The endpoint as Sursa reports it."""

    id: str
    url: str
    status: str
    scope: Scope
    description: str = ""


@dataclass(frozen=True)
class Move:
    """A change of address that has begun. Sursa's API has none, so a new endpoint takes the old one's place."""

    url: str
    token: str  # in the new endpoint's description, and part of its registration's idempotency key
    old_endpoint_id: str


@dataclass(frozen=True)
class Connection:
    endpoint_id: str
    url: str
    scope: Scope
    connected_at: datetime
    paths: dict[str, str] = field(default_factory=dict)  # by object type, where it is not /v1/{type}s
    admin_key_in_aws: bool = True
    tested: bool = False
    seen: Endpoint | None = None  # at the last check
    trouble: str | None = None  # what that check found
    pending: str | None = None  # names a registration whose reply has not been stored yet
    ended: bool = False  # by `disconnect`. The scope stays, for work that is unfinished.
    seen_at: datetime | None = None  # of `seen`. None if the last check failed.
    org_id: str | None = None  # whose events the stack holds. It never changes once it is known.
    admin_key_digest: str | None = None  # of the key that connected, which may be kept out of AWS
    replaced_secrets: tuple[str, ...] = ()  # fingerprints of those that rotations have replaced
    move: Move | None = None

    @property
    def live(self) -> bool:
        return not (self.pending or self.ended)

    @property
    def recovers_by_itself(self) -> bool:
        return self.live and self.admin_key_in_aws

    @property
    def scopes(self) -> list[Scope]:
        """An event from the feed must be within each, in case someone has narrowed the endpoint."""
        return [self.scope, self.seen.scope] if self.seen else [self.scope]

    @property
    def current_scope(self) -> Scope:
        """What the endpoint had at the last check, which may differ from what was stored."""
        return self.seen.scope if self.seen else self.scope

    def drift(self, endpoint: Endpoint) -> list[str]:
        moved = [f"url: {endpoint.url}, not {self.url}"] if endpoint.url != self.url else []
        return moved + self.scope.differences(endpoint.scope)
