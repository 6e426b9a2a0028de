"""What decides which objects a mirror may have: the endpoint's scope and the reader key."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import Self

from sursa_inbox.model.endpoint.scope import Scope

Rights = tuple[bool, str | None]  # whether the role is admin, and the data profile


@dataclass(frozen=True)
class ReaderView:
    """Both as last seen. Changes are counted, so that one which is undone at once is still noticed."""

    scope: Scope
    key: str | None = None  # the reader key's fingerprint
    changes: int = 0
    access_changes: int = 0  # those of the key, the role or the data profile
    narrowed_at: datetime | None = None  # the endpoint lost its admin role or changed its data profile
    outdated_key: str | None = None  # the key from before `narrowed_at`
    # Each admin role and data profile from which the endpoint was narrowed while it had this key
    former_rights: tuple[Rights, ...] = ()
    next_key: str | None = None  # one that `connect` was about to store, so it is older than any later scope
    # The endpoint's collections when the key was given. None: those of `scope`.
    key_collections: tuple[str, ...] | None = None

    @property
    def key_is_outdated(self) -> bool:
        return self.key is not None and self.key == self.outdated_key

    @property
    def key_narrowed_at(self) -> datetime | None:
        """A key that has not followed a narrowing sees what it saw before, so that explains none of its 404s."""
        return None if self.key_is_outdated else self.narrowed_at

    @property
    def _collections_of_key(self) -> tuple[str, ...]:
        return self.scope.collections if self.key_collections is None else self.key_collections

    def key_may_lack_part_of(self, scope: Scope) -> bool:
        """Whether `scope` has a collection that the endpoint lacked when the key was given.

        Sursa's list leaves out what the key does not see, without a sign. No collections means all of them.
        """
        given, wanted = set(self._collections_of_key), set(scope.collections)
        return bool(self.key and given) and not (wanted and wanted <= given)

    def with_key_given_for(self, scope: Scope, key: str) -> Self:
        """An operator who gives the stored key again says that it sees this scope too."""
        return replace(self, key_collections=scope.collections) if key == self.key else self

    def after_seeing(self, scope: Scope, key: str | None, now: datetime) -> Self:
        if key is not None and key == self.next_key:
            with_key = replace(self, next_key=None).after_seeing(self.scope, key, now)
            return with_key.after_seeing(scope, key, now)
        if key == self.key and scope.sees_the_same_as(self.scope):
            return self
        rights, before = (scope.admin, scope.data_profile), (self.scope.admin, self.scope.data_profile)
        same_key, is_narrowed = key == self.key, _lacks(rights, before)
        former = (*self.former_rights, before) if is_narrowed else self.former_rights
        changed = replace(
            self,
            scope=scope,
            key=key,
            key_collections=self._collections_of_key if same_key else scope.collections,
            changes=self.changes + 1,
            access_changes=self.access_changes + (rights != before or not same_key),
            former_rights=tuple(dict.fromkeys(former)) if same_key else (),
        )
        if is_narrowed:
            return replace(changed, narrowed_at=now, outdated_key=self.key)
        # Widened again, to all that it was narrowed from.
        if rights != before and not any(_lacks(rights, each) for each in changed.former_rights):
            return replace(changed, outdated_key=None, narrowed_at=self._followed_at(key, now))
        return replace(changed, narrowed_at=now) if self.key_is_outdated and not same_key else changed

    def _followed_at(self, key: str | None, now: datetime) -> datetime | None:
        """What a narrowing hides shows only once the key follows it."""
        return now if self.key_is_outdated and key != self.key else self.key_narrowed_at


def _lacks(rights: Rights, other: Rights) -> bool:
    """Whether `other` may see what `rights` does not."""
    return (other[0] and not rights[0]) or rights[1] not in (None, other[1])
