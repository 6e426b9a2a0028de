"""Send a notice for whatever is due, so that no work depends on any one notice."""

from dataclasses import dataclass
from datetime import datetime
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.aws.queue import Queue
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.retry import next_reminder
from sursa_inbox.recovery.release import release
from sursa_inbox.scheduling.jobs import JobRunner
from sursa_inbox.scheduling.migrate import remove_old_messages
from sursa_inbox.scheduling.pauses import wake_resumed
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.events import Events
from sursa_inbox.storage.lanes import PREFIX, Lanes
from sursa_inbox.storage.pauses import Pauses
from sursa_inbox.storage.setup import Setup
from sursa_inbox.telemetry import Measure, logger

# Per category and run. A large backlog then reaches the queue in portions, and live events pass between them.
MOST_NOTICES = 1000
MOST_EXPIRIES = 100
MOST_READ = 2000


@dataclass(frozen=True)
class Sweeper:
    due_index: DueIndex
    events: Events
    lanes: Lanes
    queue: Queue
    pauses: Pauses
    setup: Setup
    job_runner: JobRunner
    measure: Measure

    def sweep(self, until: datetime) -> int:
        """Returns the number of objects for which a notice was sent. Jobs are advanced until `until`."""
        now = clock.now()
        sent = sum(self.remind(category, now) for category in (DueCategory.EVENTS, DueCategory.LANES))
        for category in (DueCategory.LARGE, DueCategory.UNREADABLE):
            for entry in islice(self.due_index.list(category, last=stamp(now)), MOST_EXPIRIES):
                self.events.expire(entry.key, category, entry.due)
        for entry in islice(self.due_index.list(DueCategory.SCRUB, last=stamp(now)), MOST_EXPIRIES):
            self.events.scrub(entry.key)
        remove_old_messages(self.setup, self.lanes)
        self._release_stragglers()
        wake_resumed(self.due_index, self.queue, self.pauses)
        if sent:
            logger.info("notices_sent", objects=sent)
        self.job_runner.advance(until)
        self._emit_metrics()
        return sent

    def remind(self, category: DueCategory, now: datetime) -> int:
        notified: set[str] = set()
        due = islice(self.due_index.list(category, last=stamp(now)), MOST_NOTICES)
        while batch := list(islice(due, 10)):
            # The write comes first, because it is what proves that the index is not out of date.
            moved = [
                entry.key[0]
                for entry in batch
                if self.due_index.postpone(entry, next_reminder(entry.notices, now))
            ]
            self.queue.notify_all(partition for partition in moved if partition not in notified)
            notified.update(moved)
        return len(notified)

    def _emit_metrics(self) -> None:
        """For the alarms. Past MOST_READ rows they are a sample, which is enough to ring them."""
        new, due, parked = (
            list(islice(self.due_index.list(category), MOST_READ))
            for category in (DueCategory.EVENTS, DueCategory.LANES, DueCategory.PARKED)
        )
        paused = {PREFIX + name for name in self.pauses.all()} if due or parked else set()
        now = clock.now()
        oldest = min((each.since or now for each in new + due if each.key[1] not in paused), default=now)
        parked_lanes = sum(each.key[1] not in paused for each in parked)
        self.measure(Sweeps=1, UnfinishedAge=(now - oldest).total_seconds(), ParkedLanes=parked_lanes)

    def _release_stragglers(self) -> None:
        """The index lags, so the reconciler may not have seen the events that it stored last."""
        held = next(self.due_index.list(DueCategory.HELD, page=1), None)
        if held and (progress := self.setup.progress.read()) and progress.finished:
            sum(islice(release(self.due_index, self.events, self.queue, progress.finished.number), 10))
