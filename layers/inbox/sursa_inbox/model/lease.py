"""A lease: one owner's exclusive right to something, until it is released or runs out."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self


@dataclass(frozen=True, kw_only=True)
class Leasable:
    lease_owner: str | None = None
    lease_ends: datetime | None = None

    def is_leased(self, now: datetime) -> bool:
        return self.lease_owner is not None and self.lease_ends is not None and self.lease_ends > now

    def is_free_for(self, owner: str, now: datetime) -> bool:
        return self.lease_owner == owner or not self.is_leased(now)

    def leased(self, owner: str, until: datetime) -> Self:
        return replace(self, lease_owner=owner, lease_ends=until)

    def released(self) -> Self:
        return replace(self, lease_owner=None, lease_ends=None)
