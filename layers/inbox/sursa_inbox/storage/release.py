"""Letting held events run."""

from collections.abc import Iterator
from itertools import islice

from sursa_inbox.aws.queue import Queue
from sursa_inbox.storage.due_index import DueIndex
from sursa_inbox.storage.event_rows import DueCategory, window_key
from sursa_inbox.storage.events import Events


def release(due_index: DueIndex, events: Events, queue: Queue, window: int) -> Iterator[int]:
    """Release what that window and earlier ones stored, oldest first. Yields after each portion."""
    held = due_index.list(DueCategory.HELD, last=window_key(window + 1))
    while portion := list(islice(held, 100)):
        queue.notify_all([listed.key[0] for listed in portion if events.release(listed.key)])
        yield len(portion)
