"""Which objects a mirror must read again. A list only says where to look: the state always comes from a read."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sursa_inbox.model.endpoint.scope import Location
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors.copy import fingerprint_of, with_fields
from sursa_inbox.model.mirrors.mirror_comparison import Basis, Difference, Method, MirrorComparison
from sursa_inbox.model.mirrors.reader_view import ReaderView


@dataclass(frozen=True, slots=True)
class ListedItem:
    """What is kept of an item of Sursa's list while its lane is read."""

    partition: str
    location: Location
    whole: str
    as_handed_over: str  # the fingerprint after `fields`
    shows_all_fields: bool
    mark: str

    @classmethod
    def of(cls, partition: str, item: Mapping[str, Any], location: Location, basis: Basis) -> "ListedItem":
        whole, fields = fingerprint_of(item), basis.fields
        handed_over = whole if fields is None else fingerprint_of(with_fields(item, fields))
        shows_all = all(name in item for name in fields or ())
        return cls(partition, location, whole, handed_over, shows_all, mark_of(whole, basis))


def mark_of(whole: str | None, basis: Basis) -> str:
    """Names an item, or with None the lack of one. Under another scope or key, the same item needs a new read."""
    return fingerprint_of((whole, basis.changes, basis.fields))


def of_listed(item: ListedItem, lane: Lane, basis: Basis, view: ReaderView) -> Difference | None:
    copy, scope, is_busy = lane.copy, view.scope, _is_busy(lane)
    if is_busy and copy.asked_for == item.mark:
        return Difference.WAITING
    inside, was_read = scope.includes(basis.object_type, item.location), copy.read_for == item.mark
    if not copy.is_held:
        if scope.excludes(basis.object_type, item.location) or (was_read and not inside):
            return None
        return Difference.NEW if basis.adds or copy.left_by_scope else Difference.NO_CONSENT
    if is_busy and not lane.is_parked:
        return Difference.CHANGED  # its call may be about to remove the object, by the scope of before
    if was_read and copy.fingerprint and not is_busy:
        return None
    if _may_have_left(item.location, lane, basis, view):
        return Difference.CHANGED
    is_as_read = copy.whole == item.whole
    if lane.is_parked:
        return Difference.WAITING if is_as_read else Difference.CHANGED
    is_as_held = copy.fingerprint == item.as_handed_over and (
        is_as_read or (inside and item.shows_all_fields)
    )
    return None if is_as_held else Difference.CHANGED


def of_unlisted(lane: Lane, comparison: MirrorComparison, view: ReaderView) -> Difference | None:
    """An empty list more likely shows a bad key than a loss, so it adds nothing to what the inbox knows itself."""
    copy, basis = lane.copy, comparison.basis
    list_is_empty = comparison.method is Method.LIST and not comparison.listed
    # Without a list, only a read shows that it is back in scope.
    if not (copy.is_held or (copy.left_by_scope and comparison.method is Method.UNLISTABLE)):
        return None
    if _is_busy(lane) and copy.asked_for == mark_of(None, basis):
        return Difference.WAITING
    if list_is_empty and not _may_have_left(Location(), lane, basis, view):
        return Difference.WAITING if _is_busy(lane) else Difference.UNEXPLAINED
    return Difference.UNLISTED


def _is_busy(lane: Lane) -> bool:
    return lane.backlog is not None or lane.lease_owner is not None


def _may_have_left(listed: Location, lane: Lane, basis: Basis, view: ReaderView) -> bool:
    """Whether it may be out of scope: by the list's collection and tags, or else by the last read's.

    A narrowed role or data profile explains a 404 until a read has found the object, so that calls for one too.
    """
    sighting = lane.copy.sighting
    if view.narrowed_at and (sighting is None or sighting.read_at < view.narrowed_at):
        return True
    known = sighting.location if sighting else Location()
    tags = known.tags if listed.tags is None else listed.tags
    return view.scope.excludes(basis.object_type, Location(listed.collection or known.collection, tags))
