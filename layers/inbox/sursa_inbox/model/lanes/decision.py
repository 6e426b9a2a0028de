"""What to do with the event that is next on a lane: run it, finish it without a call, or wait."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import Order, OrderKey
from sursa_inbox.model.events.stored_event import (
    CORRECTION,
    ERASED,
    SKIPPED,
    Outcome,
    Result,
    Source,
    StoredEvent,
)
from sursa_inbox.model.keys import object_of
from sursa_inbox.model.lanes.attempts import Attempts, Block
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.model.mirrors.sync_request import request_of

CLOCK_SKEW = timedelta(seconds=2)  # between two functions


@dataclass(frozen=True)
class Run:
    order: Order


@dataclass(frozen=True)
class Finish:
    result: Result
    on_lane: bool = False  # the lane has this result already


@dataclass(frozen=True)
class Wait:
    block: Block | None = None  # None if the reason is not the event's own


Decision = Run | Finish | Wait


@dataclass(frozen=True)
class Ending:
    """A newer event has superseded or cancelled it."""

    outcome: Outcome
    by: OrderKey


@dataclass(frozen=True)
class Circumstances:
    """What the pass knows, beside the event and the lane."""

    now: datetime
    retention: timedelta
    may_call: bool = True
    synced_since_listing: bool = False  # a mirror has read the object since the pass listed this event
    newest_is_lost: bool = False  # the event that a replay would have to end on cannot run
    ending: Ending | None = None


def decide(event: StoredEvent, lane: Lane, spec: Spec, given: Circumstances) -> Decision:
    def finish(outcome: Outcome, note: str | None = None) -> Finish:
        return Finish(result_for(event, lane.consumer, outcome, attempts, given.now, note=note))

    attempts = lane.attempts.get(event.id)
    if result := lane.result_of(event):
        return Finish(result, on_lane=True)
    if lane.is_leased(given.now):
        return Wait()
    if event.id in lane.skipped:
        return finish(Outcome.SKIPPED, SKIPPED)
    if event.source is Source.SYNC and not spec.mirrors:
        return finish(Outcome.SKIPPED, "the consumer is no longer a mirror")
    # A mirror needs no body, and the erased event may have been the object's removal.
    if event.erased and not (spec.mirrors and object_of(event.partition)):
        return finish(Outcome.SKIPPED, ERASED)
    if not (event.origin or spec.takes(event.type, event.partition)):
        return finish(Outcome.SKIPPED, "the consumer no longer takes this type")
    if spec.mirrors and (given.synced_since_listing or _was_synced(event, lane, spec)):
        return finish(Outcome.DONE, "merged into one call with an earlier event")
    if given.newest_is_lost:
        return finish(Outcome.SKIPPED, "the replay would have ended on an old state")
    verdict = Order.NEXT if spec.mirrors or event.origin else lane.judge(event, spec.late, given.retention)
    if isinstance(verdict, Outcome):
        return finish(verdict)
    if given.ending:
        return Finish(replace(finish(given.ending.outcome).result, by=given.ending.by.id))
    if attempts and (attempts.retry_at is None or attempts.retry_at > given.now):
        return Wait(replace(attempts.block(event.id), is_debounced=may_be_superseded(event, spec)))
    return Run(verdict) if given.may_call else Wait()


def may_be_superseded(event: StoredEvent, spec: Spec) -> bool:
    """Whether a newer event may end this one after it has failed. A mirror tries again instead."""
    return not (event.origin or spec.mirrors) and spec.debounce_of(event.type) is not None


def result_for(
    event: StoredEvent,
    consumer: str,
    outcome: Outcome,
    attempts: Attempts | None,
    now: datetime,
    *,
    order: Order | None = None,
    note: str | None = None,
) -> Result:
    # No listing of events has a sync request, so a message on a finished one could not be found to be erased.
    failures = attempts.failures if attempts and not event.erased and event.source is not Source.SYNC else ()
    return Result(
        outcome, now, attempts.total if attempts else 0, order, note, event.reruns.get(consumer), failures
    )


def replay_id(event: StoredEvent, consumer: str) -> str | None:
    rerun = event.reruns.get(consumer)
    return rerun if rerun and not rerun.startswith(CORRECTION) else None


def idempotency_key(event: StoredEvent, spec: Spec) -> str:
    """A rerun for a consumer that copies state is there to apply that state again, so it is no repeat."""
    rerun = event.reruns.get(spec.name) if spec.late == "skip" else None
    return f"{spec.name}:{event.id}:{rerun}" if rerun else f"{spec.name}:{event.id}"


def needs_call(event: StoredEvent, spec: Spec) -> bool:
    """Whether a mirror is called for it even if the object is as the mirror has it."""
    if spec.name in event.reruns:
        return True
    request = request_of(event)
    return not request.changes_only if request else spec.fields is None


def _was_synced(event: StoredEvent, lane: Lane, spec: Spec) -> bool:
    read_at = lane.copy.synced_at if needs_call(event, spec) else lane.copy.checked_at
    stored_before = read_at is not None and event.received_at + CLOCK_SKEW < read_at
    return stored_before and lane.consumer not in event.reruns
