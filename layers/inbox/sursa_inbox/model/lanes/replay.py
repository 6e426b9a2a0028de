"""Which events a replay runs."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from itertools import dropwhile

from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import oldest_first
from sursa_inbox.model.events.stored_event import OPEN, Source, State, StoredEvent
from sursa_inbox.model.lanes.lane import Lane

GONE = "has expired or is no longer taken"


@dataclass(frozen=True)
class Refused:
    reason: str


def is_event(record: StoredEvent) -> bool:
    return record.state in (*OPEN, State.CLOSED) and record.source is not Source.SYNC


def why_not_replayable(record: StoredEvent, consumer: str) -> str | None:
    if not is_event(record):
        return f"it is {'a sync request' if record.source is Source.SYNC else record.state}"
    if record.erased:
        return "it was erased"
    return "it has yet to run" if record.awaits(consumer) else None


def setting_timers(spec: Spec, chosen: Collection[str], rows: Iterable[StoredEvent]) -> list[StoredEvent]:
    """The events that set timers, from the first chosen one on. One still to be filed sets its timers then."""
    events = dropwhile(lambda row: row.id not in chosen, oldest_first(filter(is_event, rows)))
    return [row for row in events if row.offered and spec.timers_for(row.type)]


def through_newest(
    consumer: str,
    lanes: Mapping[str, Lane],
    chosen: Collection[str],
    rows: Collection[StoredEvent],
    takes: Callable[[StoredEvent], bool],
) -> list[StoredEvent] | Refused:
    """A consumer that copies state must end on the newest event, so it runs from the first chosen one to that."""
    events = oldest_first(row for row in rows if is_event(row) and takes(row))
    lane = lanes.get(consumer) or Lane("", consumer)
    position = lane.position
    handled = position.handled if position else {}
    # A chosen event may only set a timer.
    onwards = {
        row.id for row in dropwhile(lambda row: row.id not in chosen, oldest_first(filter(is_event, rows)))
    }

    def again(row: StoredEvent) -> bool:
        if row.id in lane.skipped and row.id not in chosen and not (position and row.id == position.last):
            return False
        # One that is still to come runs anyway. But only the lane may know yet that an open row has run.
        has_run = row.id in handled or lane.result_of(row) is not None
        return not row.awaits(lane.consumer) or lane.consumer in row.reruns or has_run

    runs = [row for row in events if row.id in onwards and again(row)]
    # The event that ran last must follow any older one, even if a newer one waits: that may yet be skipped.
    if position and any(not row.erased and row.created_at <= position.at for row in runs):
        last = next((row for row in rows if row.id == position.last and takes(row)), None)
        if last is None or last.erased:
            return _refused("the last event that ran", position.last, "was erased" if last else GONE)
    # A new consumer has no position, but the other lanes may remember a newer event.
    stored = {row.id for row in rows}
    for other in (each.position for each in lanes.values() if runs and not each.copy.is_mirror):
        if other and other.last not in stored and runs[-1].created_at <= other.at:
            return _refused("the object's newest event", other.last, GONE)
    ending = [row for row in events if row.id in onwards and (again(row) or row.awaits(consumer))]
    if runs and ending[-1].erased:
        return _refused("the object's newest event", ending[-1].id, "was erased")
    return [row for row in runs if not row.erased]


def _refused(role: str, event_id: str, fate: str) -> Refused:
    return Refused(f"{role}, {event_id}, {fate}, so the replay would end on an old state")
