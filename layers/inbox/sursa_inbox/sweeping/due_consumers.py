"""Which consumers have work, and from when."""

from collections.abc import Iterable
from datetime import datetime

from sursa_inbox.model.lanes.work import Work, runnable_at
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.flags import ConsumerFlags


def due_consumers(heads: Iterable[Work], flags: ConsumerFlags) -> dict[str, datetime]:
    due: dict[str, datetime] = {}
    for head in heads:
        if moment := runnable_at(head.kind, head.due, state_in(flags, head.consumer)):
            due[head.consumer] = min(moment, due.get(head.consumer, moment))
    return due
