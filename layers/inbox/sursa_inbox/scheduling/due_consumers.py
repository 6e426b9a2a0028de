"""Which consumers have work, and from when."""

from collections.abc import Iterable
from datetime import datetime

from sursa_inbox.model.consumer_state import ConsumerState
from sursa_inbox.model.lane import WorkKind
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.flags import ConsumerFlags
from sursa_inbox.storage.work_index import Work


def runnable_at(kind: WorkKind, due: datetime, state: ConsumerState) -> datetime | None:
    """None if the work waits for a person."""
    if kind is WorkKind.PARKED:
        return None
    return due if kind is WorkKind.COMMAND else state.first_call_at(due)


def due_consumers(heads: Iterable[Work], flags: ConsumerFlags) -> dict[str, datetime]:
    due: dict[str, datetime] = {}
    for head in heads:
        if moment := runnable_at(head.kind, head.due, state_in(flags, head.consumer)):
            due[head.consumer] = min(moment, due.get(head.consumer, moment))
    return due
