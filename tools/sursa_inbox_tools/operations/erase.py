"""Removing the bodies and error messages of events."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from operator import methodcaller

from sursa_inbox.errors import InboxError
from sursa_inbox.model.command import Action
from sursa_inbox.model.keys import object_key
from sursa_inbox.model.lane import Lane
from sursa_inbox.model.order import oldest_first
from sursa_inbox.model.stored_event import OPEN, UNLOADED, StoredEvent
from sursa_inbox_tools.operations import jobs
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.selection import find_event
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

MOST_POSSIBLY_RUNNING = 100  # their ids go into a command, which is kept on a lane


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    events: tuple[StoredEvent, ...] = field(repr=False)  # without their bodies
    whole_object: str | None = None  # its partition

    @property
    def unfinished(self) -> int:
        return sum(event.state in OPEN and not event.erased for event in self.events)

    @property
    def summary(self) -> str:
        text = f"Erase {count(len(self.events), 'event')}. This cannot be undone."
        if self.unfinished:
            text += f" Unfinished, and so to be skipped: {self.unfinished:,}."
        return text


def plan(stack: Stack, event_id: str) -> Plan:
    stack.check_version()
    events = _without_bodies(find_event(stack.inbox, event_id))
    _refuse_the_end_of_a_replay(stack, events[0])
    return Plan(stack, events)


def plan_object(stack: Stack, object_type: str, object_id: str) -> Plan:
    stack.check_version()
    partition = object_key(object_type, object_id)
    events = _without_bodies(stack.inbox.history.of_object(partition))
    if not events and not stack.inbox.objects.is_known(partition):
        raise InboxError("No event of that object is stored. An id is matched exactly, letter case included.")
    return Plan(stack, events, partition)


def apply(plan: Plan, report: Callable[[str], None]) -> None:
    objects, events = plan.stack.inbox.objects, plan.events
    if plan.whole_object:
        objects.note_erased(plan.whole_object)
        # Again, since the plan may be minutes old. What comes after this is erased as it comes.
        events = _without_bodies(plan.stack.inbox.history.of_object(plan.whole_object))
        for lane in plan.stack.inbox.lanes.of(plan.whole_object).values():
            plan.stack.inbox.lanes.change(lane, lambda found: found.without_messages(*found.attempts))
    for number, event in enumerate(events):
        report(f"Erased {number:,} of {len(events):,}")
        if not plan.whole_object:
            objects.note_erased_event(event.partition, event.created_at)
        plan.stack.inbox.events.erase(event)
    _erase_from_lanes(plan.stack, events)


def _without_bodies(events: Iterable[StoredEvent]) -> tuple[StoredEvent, ...]:
    return tuple(replace(event, body=None) for event in events)


def _refuse_the_end_of_a_replay(stack: Stack, event: StoredEvent) -> None:
    for lane in stack.inbox.lanes.of(event.partition).values():
        if lane.would_stay_behind_without(event) and not event.erased:
            raise InboxError(
                f"A replay in {Names(stack).label(lane.consumer)} has yet to reach this event, and without it "
                "would end on an older state. Let it finish, or skip the event, or erase the whole object."
            )


def _erase_from_lanes(stack: Stack, events: tuple[StoredEvent, ...]) -> None:
    erased = {event.id for event in events}
    # A handler may be running on the oldest of these, even for a consumer that has no lane yet.
    unfinished = oldest_first(event for event in events if event.state in OPEN)
    running = {event.id for event in unfinished[:MOST_POSSIBLY_RUNNING]}
    for partition in sorted({event.partition for event in events}):
        lanes = {name: Lane(partition, name) for name in (stack.catalog.specs if running else ())}
        for lane in (lanes | stack.inbox.lanes.of(partition)).values():
            affected = tuple(sorted((lane.mentions() & erased) | running))
            if affected and lane.consumer != UNLOADED:
                stack.inbox.lanes.change(lane, methodcaller("without_messages", *affected))
                # The processor does so again after any attempt that is under way, and lets the lane go on.
                jobs.send_command(stack, partition, lane.consumer, Action.ERASE, affected)
