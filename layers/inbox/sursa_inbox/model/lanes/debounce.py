"""Which of a lane's waiting events give way to a newer one, and how long the newest waits."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.consumers.timing import Debounce
from sursa_inbox.model.events.masks import is_removal
from sursa_inbox.model.events.stored_event import Outcome, Source, StoredEvent
from sursa_inbox.model.lanes.attempts import Block, BlockReason
from sursa_inbox.model.lanes.backlog import Burst
from sursa_inbox.model.lanes.cancellers import Cancellers, canceller_of
from sursa_inbox.model.lanes.decision import Circumstances, Ending, Finish, decide
from sursa_inbox.model.lanes.lane import Lane


@dataclass(frozen=True)
class Debounced:
    endings: dict[str, Ending] = field(default_factory=dict)  # by event
    burst: Burst | None = None  # to be kept on the lane before any of them is superseded
    wait: Block | None = None  # for the last event


def rule_of(event: StoredEvent, spec: Spec) -> Debounce | None:
    """The event's debounce, if it has one. A mirror's removals, reruns and sync requests have none."""
    if spec.mirrors and (event.source is Source.SYNC or is_removal(event.type) or spec.name in event.reruns):
        return None
    return spec.debounce_of(event.type)


def cancellation(event: StoredEvent, spec: Spec, cancellers: Cancellers) -> Ending | None:
    rule = rule_of(event, spec)
    by = rule and canceller_of(cancellers, rule.unless, event.type, event.order_key)
    return Ending(Outcome.CANCELLED, by) if by else None


def debounced(
    events: Sequence[StoredEvent],
    lane: Lane,
    spec: Spec,
    cancellers: Cancellers,
    now: datetime,
    retention: timedelta,
) -> Debounced:
    """`events` are the lane's next, oldest first."""
    given, endings, runnable = Circumstances(now, retention), {}, list[StoredEvent]()
    for event in (each for each in events if not isinstance(decide(each, lane, spec, given), Finish)):
        if ending := cancellation(event, spec, cancellers):
            endings[event.id] = ending
        else:
            runnable.append(event)
    rules = [rule_of(event, spec) for event in runnable]
    kept = lane.backlog.burst if lane.backlog else None
    began, burst = dict[str, datetime](), None
    for place, (event, rule) in enumerate(zip(runnable, rules, strict=True)):
        starts = (
            event.received_at,
            began.get(event.id),
            kept.began if kept and kept.event == event.id else None,
        )
        start = began[event.id] = min(filter(None, starts))
        was_tried = event.id in lane.attempts
        # A mirror's wait for an absence to be explained must not start again with each event.
        if rule is None or (was_tried and spec.mirrors):
            continue
        behind = range(place + 1, len(runnable) if was_tried else min(place + 2, len(runnable)))
        if heir := next((runnable[each] for each in behind if rules[each] == rule), None):
            endings[event.id] = Ending(Outcome.SUPERSEDED, heir.order_key)
            has_waited_before = was_tried or spec.name in event.reruns
            began[heir.id] = heir.received_at if has_waited_before else start
            burst = Burst(heir.id, began[heir.id])
        elif not (behind or was_tried or spec.name in event.reruns):
            wait = _wait(event, rule, start + rule.max_wait)
            return Debounced(endings, burst, wait if (wait.until or now) > now else None)
    return Debounced(endings, burst)


def with_waiting(lane: Lane, event: StoredEvent, spec: Spec, now: datetime) -> Lane:
    """The event joins the backlog. If it may end a wait or supersede a failed event, the lane is judged afresh."""
    rule, joined = rule_of(event, spec), lane.with_waiting(event, now)
    if not joined.is_debouncing and lane.backlog:
        may_supersede = rule and joined.block and joined.block.is_debounced
        return replace(joined, block=None) if may_supersede else joined
    if rule is None or spec.name in event.reruns:
        return replace(joined, block=None) if joined.is_debouncing else joined
    if lane.backlog is None:
        return (
            joined
            if event.id in lane.attempts
            else joined.with_block(_wait(event, rule, event.received_at + rule.max_wait))
        )
    if not (joined.block and joined.block.latest and len(spec.debounces) == 1):
        return replace(joined, block=None)
    is_newest = joined.backlog_end == event.order_key
    return joined.with_block(_wait(event, rule, joined.block.latest)) if is_newest else joined


def _wait(event: StoredEvent, rule: Debounce, latest: datetime) -> Block:
    return Block(
        BlockReason.DEBOUNCING,
        event.id,
        min(event.received_at + rule.quiet, latest),
        latest,
        is_debounced=True,
    )
