"""What Sursa's feed has on one object that the inbox lacks. The feed cannot be asked by object, so this searches."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sursa_inbox import clock
from sursa_inbox.model.events.envelope import Envelope
from sursa_inbox.model.keys import key
from sursa_inbox.model.recovery.paging import Trail
from sursa_inbox.model.recovery.window import FEED_KEEPS
from sursa_inbox.recovery.audit import Auditor, Trace
from sursa_inbox.recovery.feed_index import events_of, row_key
from sursa_inbox.sursa import replies
from sursa_inbox.sursa.api import Admin

# The feed may be sorted either way, so a search that starts with the newest has to widen its span.
SPANS = (timedelta(minutes=15), timedelta(hours=2), timedelta(days=1), timedelta(days=7), FEED_KEEPS)
QUICK = timedelta(seconds=0.5)
THOROUGH = timedelta(minutes=10)
MOST_JUDGED = 20

Listed = dict[str, tuple[Envelope, dict[str, Any]]]


@dataclass(frozen=True)
class Inquiry:
    partition: str
    since: datetime | None = None  # without it, as far back as can be read quickly


@dataclass(frozen=True)
class Lacking:
    searched_since: datetime | None  # None if no span could be read to its end
    listed: int  # the object's events in that span
    total: int  # of which the inbox has no row
    newest: dict[str, Trace]  # by id


def inquire(auditor: Auditor, asked: Inquiry) -> Lacking:
    admin, now, found = auditor.admin(), clock.now(), Listed()
    if asked.since:
        start = max(asked.since, now - FEED_KEEPS)
        reached = start if _search(admin, asked, start, now + THOROUGH, found) else None
    elif not _search(admin, asked, reached := now - FEED_KEEPS, now, found):  # a quiet feed is one page
        reached = None
        for span in SPANS:
            if not _search(admin, asked, now - span, now + QUICK, found):
                break
            reached = now - span
            if clock.now() >= now + QUICK:
                break
    stored = auditor.events.summaries([row_key(envelope) for envelope, _ in found.values()])
    lacking = [each for each in found.values() if row_key(each[0]) not in stored and not each[0].test]
    newest = sorted(lacking, key=lambda each: each[0].created_at)[-MOST_JUDGED:]
    traces = auditor.traces(newest) if newest else []
    return Lacking(
        reached,
        len(found),
        len(lacking),
        {key(each.id): trace for (each, _), trace in zip(newest, traces, strict=True)},
    )


def _search(admin: Admin, asked: Inquiry, since: datetime, until: datetime, found: Listed) -> bool:
    """Whether it came to the end. It reads one page at least."""
    cursor, trail = None, Trail()
    while True:
        page = admin.feed(since, cursor)
        trail = replies.followed(trail, page)
        found |= {
            each.id: (each, item) for each, item in events_of(page.items) if each.partition == asked.partition
        }
        if (cursor := page.next_cursor) is None or clock.now() >= until:
            return cursor is None
