"""Letting held events run."""

from collections.abc import Iterator
from itertools import islice

from sursa_inbox.inbox import Inbox
from sursa_inbox.storage.event_rows import DueCategory, window_key


def release(inbox: Inbox, window: int) -> Iterator[int]:
    """Release what that window and earlier ones stored, oldest first. Yields after each portion."""
    held = inbox.due_index.list(DueCategory.HELD, last=window_key(window + 1))
    while portion := list(islice(held, 100)):
        inbox.queue.notify_all([listed.key[0] for listed in portion if inbox.events.release(listed.key)])
        yield len(portion)
