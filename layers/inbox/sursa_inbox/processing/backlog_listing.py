"""Which of a lane's waiting events are next, given that an older one may not be filed yet."""

from dataclasses import dataclass
from datetime import datetime
from itertools import takewhile

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import OrderKey, oldest_first
from sursa_inbox.model.events.stored_event import State, split_run_id
from sursa_inbox.model.lanes.lane import MOST_IN_A_BATCH, Lane
from sursa_inbox.processing.listing import first_portion
from sursa_inbox.scheduler.moment import LONG_AGO
from sursa_inbox.storage.events import Events, OpenEvent


@dataclass(frozen=True)
class Waiting:
    next: list[OrderKey]
    rest_from: datetime | None = None  # the earliest event that may wait beyond these
    file_before: datetime | None = None  # none is next until new events are filed, and held ones before this
    behind: tuple[OrderKey, ...] = ()  # the first of those beyond, filed or not


def list_waiting(events: Events, lane: Lane, spec: Spec) -> Waiting:
    """A pass may be moving events from new to waiting, and a delivery may move one back. So the new ones are read
    before and after the waiting ones. One that slips past all three reads has changed the lane.
    """
    if lane.backlog is None:
        return Waiting([])
    ahead = _unfiled(events, lane.partition, spec)
    if not ahead and (only := lane.only_waiting):
        return Waiting([] if split_run_id(only.id)[1] else [only])  # a timer that fails makes a backlog too
    waiting = events.open(lane.partition, State.WAIT, lane.backlog.start)
    listing = first_portion(
        (entry for entry in waiting if spec.name in entry.waiting),
        min(spec.batch_size or 1, MOST_IN_A_BATCH) + 1,
    )
    ahead += _unfiled(events, lane.partition, spec) if listing.entries else []

    times = (entry.order_key.created_at for entry in listing.entries if not entry.is_sync_request)
    newest = max(times, default=None)
    ahead = [
        each for each in ahead if each.state is State.NEW or (newest and each.order_key.created_at < newest)
    ]
    ordered = oldest_first(ahead + listing.entries)
    first = [each.order_key for each in takewhile(lambda each: each not in ahead, ordered)]
    later = [each.order_key.created_at for each in ordered[len(first) :]]
    rest_from = min(filter(None, [*later, listing.rest_from]), default=None)
    behind = (
        each
        for each in oldest_first([*ordered[len(first) :], *listing.behind])
        if each.state is not State.HELD
    )
    file_before = newest or LONG_AGO if ahead and not first else None
    return Waiting(first, rest_from, file_before, tuple(each.order_key for each in behind))


def _unfiled(events: Events, partition: str, spec: Spec) -> list[OpenEvent]:
    """The oldest held event and the oldest new one that this consumer is to get."""
    found: dict[State, OpenEvent] = {}
    for entry in events.open(partition, State.NEW):
        if State.NEW in found and entry.order_key.created_at > found[State.NEW].order_key.created_at:
            break
        if spec.name in entry.waiting or (spec.takes(entry.type, partition) and not entry.is_sync_request):
            found[entry.state] = oldest_first([entry, found.get(entry.state, entry)])[0]
    return list(found.values())
