"""Waking the lanes of a consumer that is no longer paused."""

from itertools import islice

from sursa_inbox import clock
from sursa_inbox.aws.queue import Queue
from sursa_inbox.model.retry import NOTICE_GRACE
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.pauses import Pauses

MOST_WOKEN = 300  # a time, so that live events pass between them


def wake(due_index: DueIndex, queue: Queue, consumer: str) -> None:
    paused = islice(due_index.list(DueCategory.PAUSED, consumer, consumer), MOST_WOKEN)
    due = clock.now() + NOTICE_GRACE
    queue.notify_all([listed.key[0] for listed in paused if due_index.wake(listed, due)])


def wake_resumed(due_index: DueIndex, queue: Queue, pauses: Pauses) -> None:
    """Look at one lane of each consumer that has paused lanes, so that a long pause costs nothing."""
    after = "!"
    while listed := next(due_index.list(DueCategory.PAUSED, after, page=1), None):
        if listed.due not in pauses.all():
            wake(due_index, queue, listed.due)
        after = f"{listed.due} "  # a space sorts before every character of a name
