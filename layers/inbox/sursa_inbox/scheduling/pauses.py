"""Waking the lanes of a consumer that is no longer paused."""

from itertools import islice

from sursa_inbox import clock
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.retry import NOTICE_GRACE
from sursa_inbox.storage.event_rows import DueCategory

MOST_WOKEN = 300  # a time, so that live events pass between them


def wake(inbox: Inbox, consumer: str) -> None:
    paused = islice(inbox.due_index.list(DueCategory.PAUSED, consumer, consumer), MOST_WOKEN)
    due = clock.now() + NOTICE_GRACE
    inbox.queue.notify_all([listed.key[0] for listed in paused if inbox.due_index.wake(listed, due)])


def wake_resumed(inbox: Inbox) -> None:
    """Look at one lane of each consumer on the category, so that a long pause costs nothing."""
    after = "!"
    while listed := next(inbox.due_index.list(DueCategory.PAUSED, after, page=1), None):
        if not inbox.controls.read().paused(listed.due):
            wake(inbox, listed.due)
        after = f"{listed.due} "  # a space sorts before every character of a name
