"""Send a message for whatever is due, so that no work depends on any one message."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.aws.queue import Queue
from sursa_inbox.aws.wake_queue import WakeQueue
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.lanes.retry import IMPORT_RETRY, next_reminder
from sursa_inbox.model.lanes.work import HORIZON, Work
from sursa_inbox.side_by_side import side_by_side
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.expiry import Expiry
from sursa_inbox.storage.flags import ConsumerFlags, FlagsRow
from sursa_inbox.storage.lanes import Lanes
from sursa_inbox.storage.legacy.migrate import Migrator
from sursa_inbox.storage.pauses import paused_in
from sursa_inbox.storage.recent_calls import RecentCalls
from sursa_inbox.storage.release import release
from sursa_inbox.storage.setup import Setup
from sursa_inbox.storage.steps import LOOK_EVERY, Steps
from sursa_inbox.storage.work_index import WorkIndex
from sursa_inbox.sweeping.alerts import Alerts
from sursa_inbox.sweeping.due_consumers import due_consumers
from sursa_inbox.sweeping.jobs import JobRunner
from sursa_inbox.sweeping.metrics import Backlogs, ConsumerBacklog, emit_metrics, log_limits
from sursa_inbox.sweeping.parts import Parts
from sursa_inbox.telemetry import Measure, logger

SWEEP_EVERY = timedelta(minutes=1)
MOST_NOTICES = 1000  # in one run, so that a large backlog reaches the queue in portions
MOST_EXPIRIES = 100
EXPIRY_TIME = timedelta(seconds=25)  # enough for about 1,500 bodies
MOVING_TIME = timedelta(seconds=20)  # enough for about 3,500 lanes whose timers have come near


@dataclass(frozen=True)
class Sweeper:
    due_index: DueIndex
    work_index: WorkIndex
    events: Events
    expiry: Expiry
    lanes: Lanes
    steps: Steps
    flags: FlagsRow
    queue: Queue
    wake_queue: WakeQueue
    setup: Setup
    job_runner: JobRunner
    measure: Measure
    backlogs: Backlogs
    recent_calls: RecentCalls
    alerts: Alerts | None  # None in a local stack, which has no topic

    def sweep(self, until: datetime) -> int:
        """Returns the number of objects and consumers that it sent a message for. Jobs go on until `until`.

        If a part fails, the others go on, and its error is raised at the end.
        """
        now, parts = clock.now(), Parts()
        parts.run("migration", Migrator(self.flags, self.due_index, self.lanes, self.setup.migration).advance)
        work = parts.run("index", self._read_work, parts)
        reminded = [
            parts.run("events", self.remind, DueCategory.EVENTS, lambda notices: next_reminder(notices, now)),
            parts.run("unloaded", self.remind, DueCategory.UNLOADED, lambda _: now + IMPORT_RETRY),
        ]
        objects = sum(filter(None, reminded))
        consumers = (parts.run("wake-ups", self.wake, due_consumers(*work)) if work else None) or 0
        parts.run("expiry", self.expiry.run, now + EXPIRY_TIME)
        parts.run("unreadable", self._expire_unreadable, now)
        parts.run("erasure", self._scrub, now)
        parts.run("steps", self._remove_leftover_steps, now)
        parts.run("held", self._release_stragglers)
        if objects or consumers:
            logger.info("notices_sent", objects=objects, consumers=consumers)
        # Without the backlogs, the metrics and alerts would say that all is well.
        if work and (backlogs := parts.run("backlogs", self._read_backlogs, *work)) is not None:
            parts.run("metrics", emit_metrics, self.measure, self.due_index, backlogs, whole=not parts.errors)
            if self.alerts:
                parts.run("alerts", self.alerts.send, backlogs)
            parts.run("limits", log_limits, self.recent_calls, backlogs, work[1])
        parts.run("jobs", self.job_runner.advance, until)
        if parts.errors:
            raise parts.errors[0]
        return objects + consumers

    def remind(self, category: DueCategory, next_time: Callable[[int], datetime]) -> int:
        notified: set[str] = set()
        due = islice(self.due_index.list(category, last=stamp(clock.now())), MOST_NOTICES)
        while batch := list(islice(due, 10)):
            # The write comes first, because it is what proves that the index is not out of date.
            moved = [each.key[0] for each in batch if self.due_index.postpone(each, next_time(each.notices))]
            self.wake_queue.remind(partition for partition in moved if partition not in notified)
            notified.update(moved)
        return len(notified)

    def wake(self, due: dict[str, datetime]) -> int:
        """What falls due before the next sweep gets a delayed wake-up."""
        soon = {consumer: at for consumer, at in due.items() if at <= clock.now() + SWEEP_EVERY}
        for consumer, at in soon.items():
            self.wake_queue.wake(consumer, at=at)
        return len(soon)

    def _read_work(self, parts: Parts) -> tuple[list[Work], ConsumerFlags]:
        heads, are_nearing = self.work_index.heads_and_nearing(clock.now() + HORIZON)
        if are_nearing:
            parts.run("timers", self._bring_near)
            heads = list(self.work_index.heads())
        return list(heads), self.flags.read() if heads else ConsumerFlags({})

    def _bring_near(self) -> None:
        began, moves = clock.now(), self.work_index.bring_near(clock.now() + HORIZON)
        while clock.now() - began < MOVING_TIME and (portion := list(islice(moves, 100))):
            side_by_side(lambda move: move(), portion)

    def _read_backlogs(self, heads: list[Work], flags: ConsumerFlags) -> list[ConsumerBacklog]:
        unpaused = (head for head in heads if head.consumer not in paused_in(flags))
        return list(self.backlogs.read(unpaused, flags))

    def _expire_unreadable(self, now: datetime) -> None:
        for entry in islice(self.due_index.list(DueCategory.UNREADABLE, last=stamp(now)), MOST_EXPIRIES):
            self.events.expire(entry.key, entry.category, entry.due)

    def _scrub(self, now: datetime) -> None:
        for entry in islice(self.due_index.list(DueCategory.SCRUB, last=stamp(now)), MOST_EXPIRIES):
            self.events.scrub(entry.key)

    def _remove_leftover_steps(self, now: datetime) -> None:
        for entry in islice(self.due_index.list(DueCategory.STEPS, last=stamp(now)), MOST_EXPIRIES):
            if self.steps.timer_waits(entry.key):
                self.due_index.move(entry, stamp(now + LOOK_EVERY))
            else:
                self.steps.remove([entry.key])

    def _release_stragglers(self) -> None:
        """The index lags, so the reconciler may not have seen the events that it stored last."""
        held = next(self.due_index.list(DueCategory.HELD, page=1), None)
        if held and (progress := self.setup.progress.read()) and progress.finished:
            sum(islice(release(self.due_index, self.events, self.queue, progress.finished.number), 10))
