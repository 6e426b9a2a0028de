"""Removing the bodies and error messages of events."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, product
from operator import methodcaller

from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.order import oldest_first
from sursa_inbox.model.events.stored_event import UNLOADED, Source, StoredEvent, event_sort
from sursa_inbox.model.keys import object_key, object_name
from sursa_inbox.model.lanes.command import Action
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.storage.batch_errors import BatchErrors
from sursa_inbox.storage.steps import USED_BY
from sursa_inbox_tools.operations import actions, jobs
from sursa_inbox_tools.operations.actions import Intent
from sursa_inbox_tools.operations.backlog import describe
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.outcomes import NothingToDo
from sursa_inbox_tools.operations.selection import STUCK, Selection, find_event, with_id
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.operations.text_search import message_contains
from sursa_inbox_tools.overlap import overlapped
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count

MOST_POSSIBLY_RUNNING = 100  # their ids go into a command, which is kept on a lane
CALLS_AT_ONCE = 32
NAMED = 3  # objects, in a plan


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    events: tuple[StoredEvent, ...] = field(repr=False)  # without their bodies
    whole_objects: frozenset[str] = frozenset()  # their partitions
    not_found: tuple[str, ...] = ()  # of the ids that were listed
    batch_errors: tuple[str, ...] = ()  # the rows that have the text, whichever event they quote
    is_by_id: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.events or self.whole_objects or self.batch_errors)

    @property
    def unfinished(self) -> int:
        return sum(event.is_unfinished and not event.erased for event in self.events)

    @property
    def intent(self) -> Intent:
        return Intent(
            "erase",
            self.summary,
            events=[self.events[0].id] if self.is_by_id else (),
            counts={"events": len(self.events)},
        )

    @property
    def summary(self) -> str:
        objects = sorted({*self.whole_objects, *(event.partition for event in self.events)})
        names = ", ".join([*map(object_name, objects[:NAMED]), *["..."] * (len(objects) > NAMED)])
        which = (
            f": {describe(self.events[0])}"
            if len(self.events) == 1 and not self.whole_objects
            else names and f" of {names}"
        )
        text = f"Erase {count(len(self.events), 'event')}{which}. This cannot be undone."
        if len(self.whole_objects) > 1:
            text += f" Erased as a whole: {count(len(self.whole_objects), 'object')}."
        if self.batch_errors:
            text += " Error messages of batches have the text, and go too."
        if self.unfinished:
            text += f" Unfinished, and so to be skipped: {self.unfinished:,}."
        return text


def plan(stack: Stack, event_id: str) -> Plan | NothingToDo:
    stack.check_version()
    events = _without_bodies(find_event(stack.inbox, event_id))
    # Without a completed record, the erasure may have been cut short, and has to be made again.
    if all(event.erased for event in events) and actions.was_completed(stack, "erase", events[0].id):
        return NothingToDo(f"{describe(events[0])} is erased already.")
    _refuse_the_end_of_a_replay(stack, events)
    return Plan(stack, events, is_by_id=True)


def plan_object(stack: Stack, object_type: str, object_id: str) -> Plan:
    stack.check_version()
    partition = object_key(object_type, object_id)
    events = _without_bodies(stack.inbox.history.of_object(partition))
    if not events and not stack.inbox.objects.is_known(partition):
        raise InboxError("No event of that object is stored. An id is matched exactly, letter case included.")
    return Plan(stack, events, frozenset({partition}))


def plan_many(
    stack: Stack,
    selection: Selection,
    listed: Sequence[str | tuple[str, str]] | None,
    report: Callable[[str], None],
) -> Plan:
    """The events that match, among those `listed` by id or by object. An object with no filter goes whole."""
    # An unset shell variable must not widen an erasure.
    for flag, text in {"--text": selection.text, "--consumer": selection.consumer}.items():
        if text is not None and not text.strip():
            raise InboxError(f"{flag} is empty, so it would narrow nothing. Nothing was erased.")
    if listed is None and selection == Selection():
        raise InboxError("Say what to erase: an event's ID, --object TYPE:ID, --ids-from FILE, or a filter.")
    if listed is None and selection.subject and selection == Selection(subject=selection.subject):
        return plan_object(stack, *selection.subject)
    stack.check_version()
    if selection.consumer:
        selection = replace(selection, consumer=Names(stack).stored(selection.consumer))
    if listed is None:
        found = Plan(stack, _without_bodies(_counted(_matching(stack, selection), report)))
    else:
        found = _plan_listed(stack, selection, listed, report)
    if selection.consumer and not found.events:
        stack.recorded_consumer(selection.consumer)  # a mistyped name must not pass for nothing to erase
    _refuse_the_end_of_a_replay(
        stack, (each for each in found.events if each.partition not in found.whole_objects)
    )
    if (text := selection.text) is None:
        return found
    rows = BatchErrors(stack.inbox.table).matching(lambda message: message_contains(message, text))
    return replace(found, batch_errors=tuple(rows))


def apply(plan: Plan, report: Callable[[str], None]) -> None:
    by_object: defaultdict[str, list[StoredEvent]] = defaultdict(
        list, {each: [] for each in plan.whole_objects}
    )
    for event in plan.events:
        by_object[event.partition].append(event)
    width = max(CALLS_AT_ONCE // max(len(by_object), 1), 4)
    batch_errors = BatchErrors(plan.stack.inbox.table)
    has_steps = bool(plan.stack.inbox.flags.read().members(USED_BY))
    # Now, in case this run is broken off, and again at the end, for a call that was under way.
    batch_errors.erase(by_object, plan.batch_errors)

    def erase(partition: str) -> int:
        events = _note_erasure(plan, partition, by_object[partition])
        for _ in overlapped(plan.stack.inbox.events.erase, events, width):
            pass
        _erase_from_lanes(plan.stack, partition, events)
        if has_steps:
            plan.stack.inbox.steps.remove_events(partition, {event.id for event in events})
        return len(events)

    for erased in accumulate(overlapped(erase, sorted(by_object), CALLS_AT_ONCE)):
        report(f"Erased {erased:,} of {len(plan.events):,}")
    batch_errors.erase(by_object)


def _matching(stack: Stack, selection: Selection) -> Iterator[StoredEvent]:
    """The index by time lacks the inbox's own sync requests, whose errors may quote their objects."""
    yield from selection.events(stack.inbox)
    if selection.text is not None and selection.by_time:
        lanes = (lane for lane in Survey(stack.inbox).lanes(selection.consumer) if lane.copy.is_mirror)
        tried = ((lane.partition, event_sort(name)) for lane in lanes for name in lane.attempts)
        yield from (each for each in selection.among(stack.inbox, tried) if each.source is Source.SYNC)


def _plan_listed(
    stack: Stack, selection: Selection, listed: Sequence[str | tuple[str, str]], report: Callable[[str], None]
) -> Plan:
    inbox = stack.inbox

    def look_up(name: str | tuple[str, str]) -> tuple[StoredEvent, ...] | None:
        if isinstance(name, str):
            return _without_bodies(with_id(inbox, name)) or None
        events = _without_bodies(inbox.history.of_object(object_key(*name)))
        return events if events or inbox.objects.is_known(object_key(*name)) else None

    found = dict(zip(listed, overlapped(look_up, listed, CALLS_AT_ONCE), strict=True))
    not_found = tuple(
        name if isinstance(name, str) else ":".join(name) for name in found if found[name] is None
    )
    events = {event.key: event for each in found.values() for event in each or ()}
    if selection == Selection():
        whole = (object_key(*name) for name in found if not isinstance(name, str) and found[name] is not None)
        return Plan(stack, tuple(events.values()), frozenset(whole), not_found)
    # Only its lane tells if an event is stuck.
    keys = events.keys() & selection.candidates(inbox) if selection.state in STUCK else events.keys()
    return Plan(stack, _without_bodies(_counted(selection.among(inbox, keys), report)), not_found=not_found)


def _counted(events: Iterable[StoredEvent], report: Callable[[str], None]) -> Iterable[StoredEvent]:
    for number, event in enumerate(events, 1):
        report(f"Found {count(number, 'event')}")
        yield event


def _without_bodies(events: Iterable[StoredEvent]) -> tuple[StoredEvent, ...]:
    return tuple(replace(event, body=None) for event in events)


def _refuse_the_end_of_a_replay(stack: Stack, events: Iterable[StoredEvent]) -> None:
    by_object: dict[str, list[StoredEvent]] = {}
    for event in events:
        by_object.setdefault(event.partition, []).extend([] if event.erased else [event])

    def check(partition: str) -> None:
        for lane, event in product(stack.inbox.lanes.of(partition).values(), by_object[partition]):
            if lane.would_stay_behind_without(event):
                raise InboxError(
                    f"A replay in {Names(stack).label(lane.consumer)} has yet to reach {event.id}, and without it "
                    "would end on an older state. Let it finish, or skip the event, or erase the whole object."
                )

    for _ in overlapped(check, by_object):
        pass


def _note_erasure(plan: Plan, partition: str, events: Sequence[StoredEvent]) -> Sequence[StoredEvent]:
    """What comes before an object's bodies go. Returns the events to erase."""
    inbox = plan.stack.inbox
    if partition in plan.whole_objects:
        inbox.objects.note_erased(partition)
        # Again, since the plan may be minutes old. What comes after this is erased as it comes.
        events = _without_bodies(inbox.history.of_object(partition))
        inbox.objects.note_erased_events(partition, events)  # some may be dated ahead
        for lane in inbox.lanes.of(partition).values():
            inbox.lanes.change(lane, lambda found: found.without_messages(*found.attempts))
        return events
    inbox.objects.note_erased_events(partition, events)
    # Now as well as afterwards: once a body is gone, --text cannot find its event to finish a broken-off run.
    if unfinished := [event.id for event in events if event.is_unfinished]:
        for lane in inbox.lanes.of(partition).values():
            inbox.lanes.change(lane, methodcaller("without_messages", *unfinished))
    return events


def _erase_from_lanes(stack: Stack, partition: str, events: Sequence[StoredEvent]) -> None:
    erased = {event.id for event in events}
    # A handler may be running on the oldest of these, even for a consumer that has no lane yet.
    unfinished = oldest_first(event for event in events if event.is_unfinished)
    running = {event.id for event in unfinished[:MOST_POSSIBLY_RUNNING]}
    lanes = {name: Lane(partition, name) for name in (stack.recorded().specs if running else ())}
    for lane in (lanes | stack.inbox.lanes.of(partition)).values():
        affected = tuple(sorted((lane.mentions() & erased) | running))
        if affected and lane.consumer != UNLOADED:
            stack.inbox.lanes.change(lane, methodcaller("without_messages", *affected))
            # The processor does so again after any attempt that is under way, and lets the lane go on.
            jobs.send_command(stack, partition, lane.consumer, Action.ERASE, affected)
