"""The object pass: take one object's open events, oldest first, and give each to the consumers that need it.

There is no transaction. A crash between any two writes is safe because of their order:
- a lane knows of its backlog before an event is left waiting for it, and is cleared after the last has gone;
- a result is on the lane, with the position, before it is on the event.
"""

from dataclasses import replace
from datetime import datetime
from uuid import uuid4

from sursa_inbox import clock
from sursa_inbox.consumers.calls import Catalog, Handlers
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.keys import object_name
from sursa_inbox.model.lane import Block, BlockReason, Lane
from sursa_inbox.model.stored_event import CORRECTION, OPEN, UNLOADED, Result, State, StoredEvent, event_sort
from sursa_inbox.processing.backlog import portions
from sursa_inbox.processing.budget import AFTER_A_BACKLOG, SHARE, Budget
from sursa_inbox.processing.commands import Commands, OutOfTime
from sursa_inbox.processing.dispatch import Dispatch
from sursa_inbox.processing.object_lanes import ObjectLanes
from sursa_inbox.storage import event_rows
from sursa_inbox.storage.events import OpenEvent
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.mirrors import deployed_in
from sursa_inbox.storage.table import ConditionFailed
from sursa_inbox.telemetry import logger


class ObjectPass:
    def __init__(
        self, inbox: Inbox, handlers: Handlers, catalog: Catalog, budget: Budget, partition: str
    ) -> None:
        self._inbox = inbox
        self._handlers = handlers
        self._catalog = catalog
        self._budget = budget
        self._partition = partition
        self._lanes = ObjectLanes(inbox.lanes, partition)

    def run(self, until: datetime) -> None:
        lanes = self._lanes
        unfinished = self._carry_out_commands(until)
        lanes.draining = {name for name, lane in lanes.stored.items() if self._can_drain(lane)} - unfinished
        drain_until = min(until, clock.now() + SHARE)
        while self._walk(drain_until if lanes.draining else until):
            self._clear_drained()
            lanes.draining = {name for name in list(lanes.stored) if self._reopen_tie(name)}
            if not lanes.draining:
                break
        if lanes.draining:  # one consumer's long backlog must not keep the others from the new events
            unfinished, lanes.draining = unfinished | lanes.draining, set()
            self._walk(min(self._budget.ends, clock.now() + AFTER_A_BACKLOG))
        for name, lane in list(lanes.stored.items()):
            if name in unfinished or _needs_new_due_time(lane):
                lanes.change(name, lambda lane: lane, force=True)

    def _carry_out_commands(self, until: datetime) -> set[str]:
        """Apply pending commands and unblock resumed consumers.

        Returns the lanes whose commands there was no time to finish."""
        commands = Commands(self._inbox, self._catalog, self._lanes, self._partition, until)
        unfinished = set()
        for name in list(self._lanes.stored):
            try:
                commands.carry_out(name)
            except OutOfTime:
                unfinished.add(name)
            block = self._lanes[name].block
            if block and block.reason is BlockReason.PAUSED and name not in self._inbox.pauses.all():
                self._lanes.change(name, lambda lane: replace(lane, block=None))
        return unfinished

    def _can_drain(self, lane: Lane) -> bool:
        if lane.consumer == UNLOADED:
            changed = not self._catalog.broken or lane.catalog != self._catalog.fingerprint
            return lane.backlog_from is not None and changed
        return lane.consumer in self._catalog.specs and lane.can_drain(clock.now())

    def _walk(self, until: datetime) -> bool:
        """Whether it reached the end in time."""
        for portion in portions(self._inbox.events, self._partition, self._lanes.oldest_draining):
            self._lanes.note_listing()
            for index, entry in enumerate(portion):
                if entry.state is State.WAIT and not entry.waiting & self._lanes.draining:
                    continue
                if clock.now() >= until:
                    self._leave_due(portion[index:])
                    return False
                event, flags = self._inbox.flags.read_with(self._key(entry))
                self._note_mirrors(flags)
                if event and self._lanes.facts.erases(event, self._inbox.retention):
                    self._inbox.events.erase(event)
                    event = self._inbox.events.get(event.key)
                while event and event.state in OPEN:
                    event = self._offer(event, flags)
        return True

    def _note_mirrors(self, flags: ConsumerFlags) -> None:
        mirrors = frozenset(name for name, spec in self._catalog.specs.items() if spec.mirrors)
        if mirrors != deployed_in(flags) and not self._catalog.broken:
            self._inbox.mirrors.note_deployed(mirrors)

    def _leave_due(self, entries: list[OpenEvent]) -> None:
        if first := next((entry for entry in entries if entry.state is State.NEW), None):
            self._inbox.events.make_due(self._key(first))

    def _key(self, entry: OpenEvent) -> tuple[str, str]:
        return self._partition, event_sort(entry.order_key.id)

    def _offer(self, event: StoredEvent, flags: ConsumerFlags) -> StoredEvent | None:
        """Dispatch to each consumer, then save the event. Returns the row if it changed meanwhile."""
        results: dict[str, Result] = {}
        waiting = set(event.waiting)

        stale = False

        def before_running() -> StoredEvent:
            """Record the results so far. After another handler's run, see too if the event was erased meanwhile."""
            nonlocal event, stale
            if event.with_results(results) != event:
                event = self._inbox.events.change(event, lambda row: row.with_results(results)) or event
            elif stale:
                event = self._inbox.events.get(event.key) or event
            stale = True
            return event

        for name, spec in self._catalog.specs.items():
            if event.awaits(name) and (name in event.waiting or spec.takes(event.type, event.partition)):
                turn = Dispatch(self._inbox, self._handlers, self._budget, self._lanes, flags, event, spec)
                if result := turn.take(before_running):
                    results[name] = result
                else:
                    waiting.add(name)
        for name in list(self._lanes.stored):
            self._lanes.change(name, lambda lane: lane.with_sequence(event))
        for name in sorted(event.waiting - {UNLOADED, *self._catalog.specs}):
            self._lanes.change(name, lambda lane: lane.with_backlog(event.created_at, clock.now()))

        offered = event.offered or not self._catalog.broken
        waiting -= {UNLOADED, *results}
        if not offered:
            self._keep_for_unloaded(event)
            waiting.add(UNLOADED)
        filed = event.dispatched(results, frozenset(waiting), offered=offered)
        try:
            if filed != event:
                self._inbox.events.save(event, filed)
        except ConditionFailed as failure:
            # A delivery has added its sequence, say, which the lanes must learn before the event closes.
            found = failure.found and event_rows.from_item(failure.found)
            return self._inbox.events.change(found, lambda row: row.with_results(results)) if found else None
        if filed.state is State.CLOSED and not filed.results and not event.offered:
            logger.info(
                "event_unwanted", event_id=event.id, type=event.type, object=object_name(event.partition)
            )
        return None

    def _keep_for_unloaded(self, event: StoredEvent) -> None:
        """While a module fails to import, no event closes: all wait on a lane that stands in for it."""
        fingerprint = self._catalog.fingerprint

        def keep(lane: Lane) -> Lane:
            seen_by = fingerprint if lane.backlog_from is None or lane.catalog == fingerprint else None
            block = lane.block or Block(BlockReason.NOT_LOADED, event.id)
            return replace(lane.blocked(event, block, clock.now()), catalog=seen_by)

        self._lanes.change(UNLOADED, keep)

    def _clear_drained(self) -> None:
        for name in sorted(self._lanes.draining):
            if name == UNLOADED and self._catalog.broken:
                self._lanes.change(name, lambda lane: replace(lane, catalog=self._catalog.fingerprint))
            else:
                self._lanes.change(name, Lane.cleared)

    def _reopen_tie(self, name: str) -> bool:
        """If a tie ended on the wrong event, make the true newest wait for the lane again."""
        newest, spec = self._lanes[name].correction(), self._catalog.specs.get(name)
        if newest is None or spec is None:
            return False
        event, _ = self._inbox.flags.read_with((self._partition, event_sort(newest)))
        if event is None or spec.late != "skip":
            self._lanes.change(name, lambda lane: lane.passed(newest))
            return False
        self._lanes.change(name, lambda lane: lane.with_backlog(event.created_at, clock.now()))
        rerun = CORRECTION + uuid4().hex[:8]
        self._inbox.events.change(event, lambda row: row.reopened(name, rerun))
        return True


def _needs_new_due_time(lane: Lane) -> bool:
    """True if the due time must be recomputed after the sweeper postponed it."""
    if lane.block is None or lane.commands:
        return False
    if lane.block.reason is BlockReason.NOT_LOADED:  # or it would look less and less often for a fixed module
        return True
    # A notice may come a moment early, if two clocks differ, or after the consumer was paused again.
    waits = lane.block.until is None or lane.block.until > clock.now()
    return waits and lane.due_at != lane.due(clock.now())
