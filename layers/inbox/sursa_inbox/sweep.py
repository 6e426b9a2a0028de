"""Send a notice for whatever is due, so that no work depends on any one notice."""

from datetime import datetime
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.aws.event_rows import Shelf
from sursa_inbox.aws.inbox import Inbox
from sursa_inbox.aws.lanes import PREFIX
from sursa_inbox.operating.pacing import advance_jobs
from sursa_inbox.operating.pauses import wake_resumed
from sursa_inbox.reconciling.release import release
from sursa_inbox.rules.keys import stamp
from sursa_inbox.rules.retry import next_reminder
from sursa_inbox.telemetry import logger

# Per shelf and run. A large backlog then reaches the queue in portions, and live events pass between them.
MOST_NOTICES = 1000
MOST_EXPIRIES = 100
MOST_READ = 2000


def sweep(inbox: Inbox, until: datetime) -> int:
    """Returns the number of objects for which a notice was sent. Jobs are advanced until `until`."""
    now = clock.now()
    sent = sum(_remind(inbox, shelf, now) for shelf in (Shelf.EVENTS, Shelf.LANES))
    for shelf in (Shelf.LARGE, Shelf.UNREADABLE):
        for listed in islice(inbox.agenda.list(shelf, last=stamp(now)), MOST_EXPIRIES):
            inbox.events.expire(listed.key, shelf, listed.due)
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
        list(islice(inbox.agenda.list(shelf), MOST_READ))
        for shelf in (Shelf.EVENTS, Shelf.LANES, Shelf.PARKED)
    )
    paused = {PREFIX + name for name in inbox.controls.read().all_paused} if due or parked else set()
    now = clock.now()
    oldest = min((each.since or now for each in new + due if each.key[1] not in paused), default=now)
    unheeded = sum(each.key[1] not in paused for each in parked)
    inbox.measure(Sweeps=1, UnfinishedAge=(now - oldest).total_seconds(), ParkedLanes=unheeded)


def _release_stragglers(inbox: Inbox) -> None:
    """The index lags, so the reconciler may not have seen the events that it stored last."""
    held = next(inbox.agenda.list(Shelf.HELD, page=1), None)
    if held and (progress := inbox.setup.progress.read()) and progress.finished:
        sum(islice(release(inbox, progress.finished.number), 10))


def _remind(inbox: Inbox, shelf: Shelf, now: datetime) -> int:
    told: set[str] = set()
    due = islice(inbox.agenda.list(shelf, last=stamp(now)), MOST_NOTICES)
    while batch := list(islice(due, 10)):
        # The write comes first, because it is what proves that the index is not out of date.
        moved = [
            item.key[0] for item in batch if inbox.agenda.postpone(item, next_reminder(item.notices, now))
        ]
        inbox.queue.notify_all(partition for partition in moved if partition not in told)
        told.update(moved)
    return len(told)
