"""Events that are kept for modules which this build has not imported. A lane named `*` stands in for them.

Such a module's last known consumers get the events of their last known handlers too. Their lanes are marked, so
that those cannot overtake a kept event that a new handler turns out to want.
"""

from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.deployment import Deployment
from sursa_inbox.model.events.stored_event import UNLOADED, State, StoredEvent, event_sort
from sursa_inbox.model.lanes.attempts import Block, BlockReason
from sursa_inbox.model.lanes.decision import CLOCK_SKEW
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.storage.table import ConditionFailed


def is_outdated(lane: Lane, deployment: Deployment) -> bool:
    """Whether the lane keeps events that the deployment's consumers have not been offered."""
    return lane.backlog is not None and lane.catalog != deployment.fingerprint


def may_have_offered_since(lane: Lane, moment: datetime) -> bool:
    """Whether a listing of new events that began then may lack some that were kept."""
    return lane.offered_again_at is not None and lane.offered_again_at + CLOCK_SKEW >= moment


def keep(inbox: Inbox, lane: Lane, event: StoredEvent, deployment: Deployment) -> Lane:
    def kept(found: Lane) -> Lane:
        offered_to = None if is_outdated(found, deployment) else deployment.fingerprint
        block = found.block or Block(BlockReason.NOT_LOADED, event.id)
        return replace(found.with_waiting(event, clock.now()), block=block, catalog=offered_to)

    return inbox.lanes.change(lane, kept)


def marked(lane: Lane, deployment: Deployment) -> Lane:
    """For a consumer's lane that an event joins. The mark goes with the backlog."""
    spec = deployment.specs.get(lane.consumer)
    is_unsure = spec is None or spec.module in deployment.unknown
    return replace(lane, catalog=deployment.fingerprint) if deployment.unknown and is_unsure else lane


def offer_ahead_of(inbox: Inbox, lane: Lane, deployment: Deployment) -> None:
    """Before a consumer's backlog is listed, make kept events new again, so that they hold back newer ones."""
    if lane.catalog and is_outdated(kept := inbox.lanes.get(lane.partition, UNLOADED), deployment):
        offer_again(inbox, kept)


def offer_again(inbox: Inbox, lane: Lane) -> None:
    """Make every kept event new again. No newer event is dispatched until all are, so the order holds."""

    def read(state: State) -> list[tuple[str, str]]:
        entries = inbox.events.open(lane.partition, state)
        wanted = (each for each in entries if each.state is State.NEW or UNLOADED in each.waiting)
        return [(lane.partition, event_sort(each.order_key.id)) for each in wanted]

    # A pass with the earlier deployment may be about to keep a new event. A new version stops its write.
    for event in inbox.history.read(read(State.NEW)):
        with suppress(ConditionFailed):
            inbox.events.save(event, event)
    for event in inbox.history.read(read(State.WAIT)):
        inbox.events.change(event, StoredEvent.offered_again)
    inbox.lanes.change(
        lane, lambda found: replace(found.cleared(), offered_again_at=clock.now()) if found == lane else found
    )
