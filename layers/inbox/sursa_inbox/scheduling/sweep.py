"""Send a notice for whatever is due, so that no work depends on any one notice."""

from datetime import datetime
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.retry import next_reminder
from sursa_inbox.recovery.release import release
from sursa_inbox.scheduling.pacing import advance_jobs
from sursa_inbox.scheduling.pauses import wake_resumed
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.lanes import PREFIX
from sursa_inbox.telemetry import logger

# Per category and run. A large backlog then reaches the queue in portions, and live events pass between them.
MOST_NOTICES = 1000
MOST_EXPIRIES = 100
MOST_READ = 2000


def sweep(inbox: Inbox, until: datetime) -> int:
    """Returns the number of objects for which a notice was sent. Jobs are advanced until `until`."""
    now = clock.now()
    sent = sum(_remind(inbox, category, now) for category in (DueCategory.EVENTS, DueCategory.LANES))
    for category in (DueCategory.LARGE, DueCategory.UNREADABLE):
        for listed in islice(inbox.due_index.list(category, last=stamp(now)), MOST_EXPIRIES):
            inbox.events.expire(listed.key, category, listed.due)
    _release_stragglers(inbox)
    wake_resumed(inbox)
    if sent:
        logger.info("notices_sent", objects=sent)
    advance_jobs(inbox, until)
    _take_readings(inbox)
    return sent


def _take_readings(inbox: Inbox) -> None:
    """For the alarms. Past MOST_READ rows they are a sample, which is enough to ring them."""
    new, due, parked = (
        list(islice(inbox.due_index.list(category), MOST_READ))
        for category in (DueCategory.EVENTS, DueCategory.LANES, DueCategory.PARKED)
    )
    paused = {PREFIX + name for name in inbox.controls.read().all_paused} if due or parked else set()
    now = clock.now()
    oldest = min((each.since or now for each in new + due if each.key[1] not in paused), default=now)
    unheeded = sum(each.key[1] not in paused for each in parked)
    inbox.measure(Sweeps=1, UnfinishedAge=(now - oldest).total_seconds(), ParkedLanes=unheeded)


def _release_stragglers(inbox: Inbox) -> None:
    """The index lags, so the reconciler may not have seen the events that it stored last."""
    held = next(inbox.due_index.list(DueCategory.HELD, page=1), None)
    if held and (progress := inbox.setup.progress.read()) and progress.finished:
        sum(islice(release(inbox, progress.finished.number), 10))


def _remind(inbox: Inbox, category: DueCategory, now: datetime) -> int:
    told: set[str] = set()
    due = islice(inbox.due_index.list(category, last=stamp(now)), MOST_NOTICES)
    while batch := list(islice(due, 10)):
        # The write comes first, because it is what proves that the index is not out of date.
        moved = [
            item.key[0] for item in batch if inbox.due_index.postpone(item, next_reminder(item.notices, now))
        ]
        inbox.queue.notify_all(partition for partition in moved if partition not in told)
        told.update(moved)
    return len(told)
