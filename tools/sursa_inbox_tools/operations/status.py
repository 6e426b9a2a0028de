"""The state of the endpoint, of recovery and of each consumer."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import islice

from sursa_inbox import clock
from sursa_inbox.aws.clients import AWS_ERRORS
from sursa_inbox.consumers.calls import Catalog, Failed
from sursa_inbox.errors import InboxError
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.keys import stamp
from sursa_inbox.model.stored_event import UNLOADED, Source
from sursa_inbox.storage.consumer_states import state_in
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.pauses import paused_in
from sursa_inbox_tools.operations import blind_spans
from sursa_inbox_tools.operations.selection import DUE_CATEGORIES
from sursa_inbox_tools.operations.survey import Survey, reported_state
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment

OVERDUE = timedelta(minutes=5)
COUNTED_LANES = 100  # for each consumer. Counting a lane's events takes a call.
ARRIVALS_SEARCHED = 20_000  # for the last delivery


def read(stack: Stack, report: Callable[[str], None]) -> View:
    report("Reading the status")
    inbox = stack.inbox
    try:
        catalog = stack.catalog
    except (InboxError, *AWS_ERRORS) as error:
        catalog = Catalog(broken={"the processor": Failed(str(error), "")})
    return {
        "stack": stack.name,
        **_endpoint(inbox, stack.flags),
        "events": {name: inbox.due_index.count(category) for name, category in DUE_CATEGORIES.items()},
        "overdue_since": _overdue_since(inbox),
        "last_day": [inbox.history.count_received(*hour) for hour in _last_24_hours(clock.now())],
        "consumers": _consumers(inbox, catalog),
        "broken": {module: failure.cause for module, failure in catalog.broken.items()},
        "jobs": [
            {"id": job.id, "consumer": job.consumer, "started": job.started, "total": job.total}
            for job in inbox.jobs.running()
        ],
    }


def _last_24_hours(now: datetime) -> list[tuple[datetime, datetime]]:
    """Oldest first. Both ends are inclusive, so each hour but the last stops just short of the next."""
    starts = [now - timedelta(hours=n) for n in range(24, 0, -1)]
    ends = [start - timedelta(microseconds=1) for start in starts[1:]]
    return list(zip(starts, [*ends, now], strict=True))


def _overdue_since(inbox: Inbox) -> str | None:
    """The sweeper postpones whatever is due within a minute, so an old due time means it is not running."""
    last = stamp(clock.now() - OVERDUE)
    firsts = (
        next(inbox.due_index.list(category, last=last, page=1), None)
        for category in (DueCategory.EVENTS, DueCategory.UNLOADED)
    )
    return min((moment(datetime.fromisoformat(each.due)) for each in firsts if each), default=None)


def _endpoint(inbox: Inbox, flags: str) -> View:
    connection, progress = inbox.setup.connection.read(), inbox.setup.progress.read()
    arrivals = islice(inbox.history.received(newest_first=True), ARRIVALS_SEARCHED)
    last = next(
        (each for each in arrivals if each.source is Source.DELIVERY and each.type != "inbox.probe"), None
    )
    endpoint = None
    if connection and connection.live:
        seen = connection.seen.status if connection.seen else None
        endpoint = {
            "id": connection.endpoint_id,
            "url": connection.url,
            "status": seen,
            "trouble": connection.trouble,
        }
    gap = progress.gap if progress else None
    return {
        "endpoint": endpoint,
        "last_delivery": {"at": moment(last.received_at), "type": last.type} if last else None,
        "recovery": {
            "on": bool(connection and connection.live and connection.admin_key_in_aws),
            "checkpoint": moment(progress.checkpoint) if progress else None,
            "problem": progress.problem if progress else None,
            "gap": {"from": moment(gap.start), "to": moment(gap.end)} if gap else None,
            "blind_spans": [
                blind_spans.view(span, flags) for span in (progress.blind_spans if progress else ())
            ],
        },
    }


def _consumers(inbox: Inbox, catalog: Catalog) -> list[View]:
    flags = inbox.flags.read()
    tallies: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for lane in Survey(inbox).lanes():
        tally = tallies[lane.consumer]
        tally.update(["lanes", reported_state(lane)])
        counted = tally["lanes"] <= COUNTED_LANES
        tally["waiting"] += inbox.history.count_waiting(lane.partition, lane.consumer) if counted else 1

    def state(name: str) -> str:
        if name not in catalog.specs:
            return "not loaded" if catalog.broken or name == UNLOADED else "removed"
        state = state_in(flags, name)
        if name in paused_in(flags):
            return "paused"
        return "resting" if state.breaker_open or state.is_held(clock.now()) else "running"

    return [
        {"name": name, "state": state(name), "exact": tallies[name]["lanes"] <= COUNTED_LANES}
        | {column: tallies[name][column] for column in ("waiting", "retrying", "parked")}
        for name in sorted({*catalog.specs, *tallies})
    ]
