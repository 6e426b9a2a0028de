"""One page of a selection. Each does a bounded amount of reading, however rare its matches are."""

import base64
from collections.abc import Iterator
from datetime import datetime
from itertools import groupby, islice
from typing import NamedTuple

from pydantic import AwareDatetime, TypeAdapter

from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.stored_event import StoredEvent
from sursa_inbox.storage.table import Key
from sursa_inbox_tools.operations.selection import Selection

MOST_LISTED = 2500  # entries of an index
MOST_READ = 700  # rows


class Cursor(NamedTuple):
    """The last candidate that a page looked at."""

    key: Key
    received_at: AwareDatetime | None = None  # in the index by time
    number: int = 0  # in any other list


CURSOR = TypeAdapter(Cursor)


def page(
    inbox: Inbox, selection: Selection, after: str | None, size: int
) -> tuple[list[StoredEvent], str | None]:
    """The events, and the cursor of the next page if there may be one."""
    start = _decoded(after) if after else None
    listed = (_by_time if selection.by_time else _by_number)(inbox, selection, start)
    candidates: dict[Key, Cursor] = {}
    stopped_at: Cursor | None = None

    def keys() -> Iterator[Key]:
        nonlocal stopped_at
        for number, (cursor, may_match) in enumerate(listed, 1):
            if may_match:
                candidates[cursor.key] = cursor
                yield cursor.key
            if number >= MOST_LISTED or len(candidates) >= max(MOST_READ, size + 1):
                stopped_at = cursor
                return

    records = list(islice(selection.among(inbox, keys()), size + 1))
    if len(records) > size:
        stopped_at = candidates[records[size - 1].key]
    return records[:size], _encoded(stopped_at) if stopped_at else None


def _by_time(inbox: Inbox, selection: Selection, start: Cursor | None) -> Iterator[tuple[Cursor, bool]]:
    until: datetime | None = min(filter(None, (selection.until, start and start.received_at)), default=None)
    arrivals = inbox.history.received(selection.since, until, newest_first=True)
    for received_at, tied in groupby(arrivals, lambda each: each.received_at):
        # DynamoDB promises no order in a tie.
        for each in sorted(tied, key=lambda each: each.key, reverse=True):
            if not start or received_at != start.received_at or each.key < start.key:
                yield Cursor(each.key, received_at), selection.may_match(each)


def _by_number(inbox: Inbox, selection: Selection, start: Cursor | None) -> Iterator[tuple[Cursor, bool]]:
    """These lists change as events finish. If the cursor's event is gone, start again rather than skip any."""
    keys = selection.candidates(inbox)
    passed = 0
    if start:
        for number, key in enumerate(islice(keys, max(start.number, 0) + MOST_LISTED), 1):
            if key == start.key:
                passed = number
                break
        else:
            keys = selection.candidates(inbox)
    return ((Cursor(key, number=number), True) for number, key in enumerate(keys, passed + 1))


def _encoded(cursor: Cursor) -> str:
    return base64.urlsafe_b64encode(CURSOR.dump_json(cursor)).decode().rstrip("=")


def _decoded(text: str) -> Cursor:
    try:
        return CURSOR.validate_json(base64.urlsafe_b64decode(text + "=="))
    except ValueError:
        raise InboxError("That link to a further page is damaged. Start again from the first page.") from None
