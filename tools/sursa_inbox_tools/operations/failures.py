"""Stuck lanes, grouped by consumer and cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from itertools import islice

from sursa_inbox.model.consumers.spec import MOST_CONSUMERS
from sursa_inbox.model.events.stored_event import Failure
from sursa_inbox.model.keys import digest, object_name
from sursa_inbox.model.lanes.attempts import BlockReason
from sursa_inbox.model.lanes.lane import Lane, WorkKind
from sursa_inbox_tools.operations import causes, views
from sursa_inbox_tools.operations.backlog import tallied
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.survey import KINDS, Survey
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.operations.waiting import POSTPONED, Waits
from sursa_inbox_tools.overlap import begin, overlapped
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

EXAMPLES = 3


@dataclass(frozen=True)
class Group:
    consumer: str  # as people know it
    cause: str  # one line. Where the lanes' messages differ, "…" stands for what does.
    key: str  # for `retry_all.plan`
    lanes: int
    parked: int
    first_at: datetime | None  # since when the first has been stuck
    last_at: datetime | None  # the latest failure, or else since when the last has been stuck
    message: str | None  # the latest error, whole. None if these lanes have none.
    examples: tuple[tuple[str, str | None], ...]  # the object, and the event at which it stands
    states: dict[str, int]  # lanes by state
    retriable: bool  # False also if the lanes only wait because their handler asked for that


@dataclass(frozen=True)
class Failures:
    groups: list[Group]  # those with parked lanes first, then the largest
    complete: bool  # if not, every count is a lower bound


def groups(stack: Stack, consumer: str | None = None, *, most_lanes: int | None = None) -> Failures:
    """The lanes that `retry --all` would take. At most `most_lanes` are read, parked ones first."""
    waits, names, survey = Waits.of(stack), Names(stack), Survey(stack.inbox)
    catalog = begin(lambda: waits.catalog)
    heads = survey.heads
    catalog()
    # An untried lane is a failure only behind an open circuit breaker or a hold.
    resting = any(waits.counted_as(Lane("", head.consumer)) == BlockReason.RETRYING for head in heads)
    kinds = KINDS if resting else (WorkKind.PARKED, WorkKind.COMMAND, WorkKind.RETRY)
    lanes = survey.lanes(consumer and names.stored(consumer), kinds)
    found = _grouped(filter(waits.is_retriable, islice(lanes, most_lanes)), waits, names)
    _check_name(stack, consumer, survey, names)
    return Failures([group for group, _ in found], complete=next(lanes, None) is None)


def of_all_lanes(
    stack: Stack, consumer: str | None, most_groups: int, report: Callable[[str], None]
) -> tuple[list[Group], dict[str, list[View]]]:
    """Groups of every lane that has work, failed or not, and by key the first groups' examples in full."""
    waits, names, survey, lanes = Waits.of(stack), Names(stack), Survey(stack.inbox), []
    for lane in survey.lanes(consumer and names.stored(consumer)):
        lanes.append(lane)
        report(f"Reading: {count(len(lanes), 'lane')}")
    _check_name(stack, consumer, survey, names)
    found = _grouped(lanes, waits, names)
    shown = [(group.key, lane) for group, own in found[:most_groups] for lane in own[:EXAMPLES]]
    examples = defaultdict(list)
    for (key, _), view in zip(
        shown, lane_views(stack, (lane for _, lane in shown), waits, names), strict=True
    ):
        examples[key].append(view)
    return [group for group, _ in found], examples


def _check_name(stack: Stack, consumer: str | None, survey: Survey, names: Names) -> None:
    """A mistyped name must not pass for good news."""
    if consumer and names.stored(consumer).lower() not in map(str.lower, survey.consumers):
        stack.consumer(consumer)


def lane_views(stack: Stack, lanes: Iterable[Lane], waits: Waits, names: Names) -> Iterator[View]:
    def view(counted: tuple[Lane, int, bool]) -> View:
        lane, waiting, exact = counted
        more = {"exact": exact, "cause": key_of(lane, waits)}
        return views.of_lane(stack.inbox, waits, names, lane, waiting) | more

    return overlapped(view, tallied(stack.inbox, lanes))


def _grouped(lanes: Iterable[Lane], waits: Waits, names: Names) -> list[tuple[Group, list[Lane]]]:
    by_key: defaultdict[str, list[Lane]] = defaultdict(list)
    for lane in lanes:
        by_key[key_of(lane, waits)].append(lane)
    found = overlapped(lambda key: _group(key, by_key[key], waits, names), by_key)
    ranked = sorted(found, key=lambda group: (not group.parked, -group.lanes, group.consumer, group.key))
    return [(group, by_key[group.key]) for group in ranked]


def key_of(lane: Lane, waits: Waits) -> str:
    """An untried lane behind an open circuit breaker is stuck for the cause that opened it."""
    cause = _cause(lane, waits)
    if cause is None and waits.lane_state(lane) == BlockReason.BREAKER_OPEN:
        cause = _breakers_cause(waits, lane.consumer)
    return digest(ascii((lane.consumer, cause or waits.lane_state(lane))))[:8]


@lru_cache(maxsize=MOST_CONSUMERS)
def _breakers_cause(waits: Waits, consumer: str) -> str | None:
    found = Counter(filter(None, (_cause(lane, waits) for lane in waits.tripped_by(consumer))))
    return max(sorted(found), key=found.__getitem__, default=None)


def _cause(lane: Lane, waits: Waits) -> str | None:
    if (failure := latest_failure(lane, waits)) is None:
        return None
    return f"{causes.pattern(failure.message, lane.partition)}\n{causes.place(failure.message)}"


def latest_failure(lane: Lane, waits: Waits) -> Failure | None:
    """None unless a failure is what stops the lane."""
    attempts = lane.attempts.get(lane.block.event) if lane.block else None
    if not (attempts and attempts.failures) or waits.lane_state(lane) == POSTPONED:
        return None
    return waits.in_full(attempts.failures[-1])


def _group(key: str, lanes: list[Lane], waits: Waits, names: Names) -> Group:
    states = Counter(map(waits.lane_state, lanes))
    since = [lane.stuck_since for lane in lanes if lane.stuck_since]
    failures = {lane.partition: failure for lane in lanes if (failure := latest_failure(lane, waits))}
    if failures:
        partition, latest = max(failures.items(), key=lambda pair: pair[1].at)
        lines = {causes.headline(failure.message) for failure in failures.values()}
        cause = lines.pop() if len(lines) == 1 else causes.pattern(latest.message, partition)
    else:
        latest, cause = None, Counter(map(waits.why, lanes)).most_common(1)[0][0]
    return Group(
        consumer=names.label(lanes[0].consumer),
        cause=cause,
        key=key,
        lanes=len(lanes),
        parked=states[BlockReason.PARKED],
        first_at=min(since, default=None),
        last_at=latest.at if latest else max(since, default=None),
        message=latest.message if latest else None,
        examples=tuple((object_name(lane.partition), waits.stopped_event(lane)) for lane in lanes[:EXAMPLES]),
        states=dict(states.most_common()),
        retriable=any(map(waits.is_retriable, lanes)) and POSTPONED not in states,
    )
