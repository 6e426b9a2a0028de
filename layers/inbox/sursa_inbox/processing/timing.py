"""What debounces and timers do to a lane's listing. For a consumer with neither, all of this does nothing."""

from dataclasses import replace
from datetime import datetime

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.order import OrderKey
from sursa_inbox.model.events.stored_event import StoredEvent, event_sort, split_run_id
from sursa_inbox.model.lanes.attempts import Block
from sursa_inbox.model.lanes.debounce import Debounced, debounced
from sursa_inbox.model.lanes.decision import Circumstances
from sursa_inbox.model.lanes.lane import Lane
from sursa_inbox.processing.backlog_listing import Waiting
from sursa_inbox.processing.cancellers import StoredCancellers
from sursa_inbox.processing.invocation import Consumers, Invocation
from sursa_inbox.processing.step_log import remove_steps
from sursa_inbox.processing.timers import LaneTimers
from sursa_inbox.scheduler.moment import LONG_AGO


def is_timer(key: OrderKey) -> bool:
    return split_run_id(key.id)[1] is not None


class Timing:
    def __init__(self) -> None:
        self.cancellers: StoredCancellers | None = None
        self.wait: Block | None = None  # of a debounced event, which is left out of the listing
        self.waits_from: datetime | None = None  # that event's time
        self.ended: list[str] = []  # the timers that the lane may forget
        self.file_before: datetime | None = None
        self._debounced = Debounced()

    @property
    def ending(self) -> int:
        """How many events are known to need no call."""
        return len(self._debounced.endings)

    def plan(
        self, invocation: Invocation, consumers: Consumers, lane: Lane, waiting: Waiting
    ) -> tuple[Lane, list[OrderKey]]:
        """Returns the lane, and what is next on it. A timer takes its place among the events by its due time."""
        self._inbox, self._flags, self._read = invocation.inbox, consumers.flags, lane
        spec, timers = consumers.deployment.specs[lane.consumer], LaneTimers(invocation, consumers, lane)
        due = timers.due() if lane.timers else []  # first, since the cancellers must be read after the holds
        self.cancellers = StoredCancellers(self._inbox, consumers.deployment, spec, lane.partition)
        lane, pending = timers.lane, list(waiting.next)
        if spec.debounces and pending:
            lane = self._debounce(self._inbox, lane, spec, waiting)
            if (wait := self._debounced.wait) and (
                last := next((each for each in pending if each.id == wait.event), None)
            ):
                self.wait, self.waits_from = wait, last.created_at
                pending.remove(last)
        for timer in (each for each in due if waiting.rest_from is None or each.due < waiting.rest_from):
            place = next((n for n, each in enumerate(pending) if each.created_at > timer.due), len(pending))
            pending.insert(place, OrderKey(timer.id, timer.due))
        return lane, pending

    def awaits_filing(self, row: StoredEvent | None, key: OrderKey, spec: Spec) -> bool:
        """Whether it is a timer that is on the lane, and not yet on its event."""
        timer = split_run_id(key.id)[1]
        if waits := bool(row and timer and row.may_yet_set(spec.name, timer)):
            self.file_before = LONG_AGO
        return waits

    def run_of(self, row: StoredEvent | None, key: OrderKey, spec: Spec) -> StoredEvent | None:
        """The event or the timer, if it still waits for the consumer."""
        timer = split_run_id(key.id)[1]
        run = row.timer_run(spec.name, timer) if row and timer else row
        if run and spec.name in run.waiting:
            return run
        if timer:  # after an erasure or a crash, it has ended on the row alone
            remove_steps(self._inbox, self._flags, self._read, key.id)
            self.ended.append(key.id)
        return None

    def judged(self, given: Circumstances, run: StoredEvent, lane: Lane) -> Circumstances:
        if self.cancellers is None or lane.result_of(run):
            return given
        return replace(
            given, ending=self._debounced.endings.get(run.id) or self.cancellers.ending_of(run, lane)
        )

    def _debounce(self, inbox: Inbox, lane: Lane, spec: Spec, waiting: Waiting) -> Lane:
        """A newer event counts even if it is not filed yet, so that a burst that came in an outage makes one call."""
        assert self.cancellers is not None
        keys = ((lane.partition, event_sort(each.id)) for each in (*waiting.next, *waiting.behind))
        events = [replace(row, body=None) for row in inbox.history.read(keys) if row.awaits(spec.name)]
        has_unless = events and any(each.unless for each in spec.debounces)
        known = self.cancellers.stored(lane, min(each.created_at for each in events)) if has_unless else {}
        self._debounced = debounced(events, lane, spec, known, clock.now(), inbox.retention)
        # This write also stops whoever has listed the lane earlier, and is about to claim a superseded event.
        if (burst := self._debounced.burst) is None:
            return lane
        return inbox.lanes.change(
            lane, lambda found: found.amended(burst=burst) if not found.is_leased(clock.now()) else found
        )
