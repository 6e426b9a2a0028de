"""Until when a consumer's own rate and batch hold its work back. Such a wait is no trouble."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from sursa_inbox.model.consumers.schedule import Schedule
from sursa_inbox.model.consumers.spec import LARGEST_BATCH_BYTES, Spec
from sursa_inbox.model.lanes.lane import MOST_IN_A_BATCH, UNTRIED
from sursa_inbox.model.lanes.work import Work


def next_call_at(spec: Spec, schedule: Schedule, now: datetime) -> datetime | None:
    """None unless the consumer has a rate, and has called."""
    if spec.interval is None or schedule.last_call_at is None:
        return None
    # The lease's holder stores a time that is ahead of its calls.
    return min(schedule.last_call_at, now) + timedelta(seconds=spec.interval)


def places(spec: Spec, work: Work) -> int:
    """How many of a call's places the lane could fill."""
    return 1 if spec.mirrors else min(work.events, spec.batch_size or 1, MOST_IN_A_BATCH)


def fits_in_batch(used: int, size: int) -> bool:
    """In bytes of bodies. A batch's first event is let in whatever its size."""
    return used == 0 or used + size <= LARGEST_BATCH_BYTES


def fills_at(spec: Spec, waiting: Iterable[Work], now: datetime) -> datetime | None:
    """When the untried lanes may run. None if there are none."""
    untried = [work for work in waiting if work.kind in UNTRIED]
    sizes = [places(spec, work) for work in untried if work.due <= now]
    if sum(sizes) >= (spec.batch_size or 1) or MOST_IN_A_BATCH in sizes:
        return now
    if not untried:
        return None
    latest, taken = min(work.due for work in untried) + timedelta(seconds=spec.batch_wait), sum(sizes)
    for work in sorted((each for each in untried if now < each.due < latest), key=lambda each: each.due):
        taken += places(spec, work)  # its debounce ends
        if taken >= (spec.batch_size or 1):
            return work.due
    return latest


def batch_due_at(spec: Spec, untried: Iterable[Work]) -> datetime | None:
    """When the next batch runs at the latest.

    The index tells when each lane began to wait, but not when its later events came.
    """
    starts = sorted(max(lane.due, lane.since or lane.due) for lane in untried)
    if not spec.batch_size or not starts:
        return None
    full_at = starts[spec.batch_size - 1 : spec.batch_size]
    return min([starts[0] + timedelta(seconds=spec.batch_wait), *full_at])


def items_in(spec: Spec, lanes: Iterable[Work]) -> int:
    """About how many the handler will get. A mirror gets an object once, however many events wait."""
    return sum(1 if spec.mirrors else max(lane.events, 1) for lane in lanes)
