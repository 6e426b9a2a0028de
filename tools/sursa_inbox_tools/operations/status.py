"""The state of the endpoint, of recovery and of each consumer."""

from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import datetime, timedelta
from functools import partial
from itertools import chain, islice
from math import ceil

from sursa_inbox import clock, wiring
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.consumers.limits import items_in
from sursa_inbox.model.consumers.pace import BEHIND_AFTER, is_behind_on, is_running_late
from sursa_inbox.model.consumers.spec import Spec
from sursa_inbox.model.events.stored_event import Source
from sursa_inbox.model.lanes.lane import UNTRIED, Lane, WorkKind
from sursa_inbox.model.lanes.work import Work, runnable_at
from sursa_inbox.storage.event_rows import DueCategory
from sursa_inbox.storage.history import Arrival
from sursa_inbox.storage.recent_calls import Paces
from sursa_inbox_tools.operations import alarm_topic, blind_spans, job_work, mirrors, receipts, timers
from sursa_inbox_tools.operations.backlog import events_in, own_lanes
from sursa_inbox_tools.operations.names import Names
from sursa_inbox_tools.operations.selection import DUE_CATEGORIES
from sursa_inbox_tools.operations.survey import Survey
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.operations.waiting import Waits
from sursa_inbox_tools.overlap import begin, overlapped
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import moment, rate

NOT_SHOWN_TO_VIEWERS = (
    "Whether the processor starts and each module imports now: your AWS role may not invoke it. "
    "The consumers are those that it last recorded."
)
OVERDUE = timedelta(minutes=3)  # by then a dead processor's leases have ended, and a sweep has followed
ACCEPTANCES_SHOWN = timedelta(days=30)
NEW_EVENTS_SAMPLED = 1000
COUNTED_LANES = 100  # for each consumer. Counting a lane's events takes a call.
ARRIVALS_SEARCHED = 20_000  # for the last delivery


def read(stack: Stack, report: Callable[[str], None]) -> View:
    report("Reading the status")
    inbox, waits, survey = stack.inbox, Waits.of(stack), Survey(stack.inbox)
    endpoint, running = begin(lambda: _endpoint(inbox, stack.flags)), begin(inbox.jobs.running)
    paces, bad_days = begin(wiring.recent_calls(inbox).read), begin(lambda: receipts.failing_days(inbox))
    events = {name: begin(partial(inbox.due_index.count, kind)) for name, kind in DUE_CATEGORIES.items()}
    hours = [begin(partial(inbox.history.count_received, *hour)) for hour in _last_24_hours(clock.now())]
    oldest_new, with_work = begin(lambda: _undispatched_since(inbox)), begin(lambda: survey.consumers)
    alarms_heard = begin(lambda: alarm_topic.is_heard(stack))
    label = Names(stack).label
    names = sorted({*waits.catalog.specs, *waits.not_loaded, *with_work()}, key=label)
    compared, (undispatched, came_at) = begin(lambda: mirrors.read(stack)), oldest_new()
    consumers = list(
        overlapped(
            lambda name: {"name": label(name)} | _consumer(survey, waits, name, undispatched, came_at, paces),
            names,
        )
    )
    overdue = [_if_overdue([undispatched]), *(each["overdue_since"] for each in consumers)]
    return {
        "stack": stack.name,
        "parked": sum(each["parked"] for each in consumers),
        "failing_receipts": list(map(str, bad_days())),
        "not_shown": NOT_SHOWN_TO_VIEWERS if stack.is_viewer else None,
        **endpoint(),
        "alarms_heard": alarms_heard(),
        "events": {name: number() for name, number in events.items()},
        "overdue_since": min(filter(None, overdue), default=None),
        "last_day": [number() for number in hours],
        "consumers": consumers,
        "mirrors": compared(),
        "broken": {module: failure.cause for module, failure in waits.catalog.broken.items()},
        "jobs": list(overlapped(partial(job_work.view, stack, waits), running())),
    }


def _last_24_hours(now: datetime) -> list[tuple[datetime, datetime]]:
    """Oldest first. Both ends are inclusive, so each hour but the last stops just short of the next."""
    starts = [now - timedelta(hours=n) for n in range(24, 0, -1)]
    ends = [start - timedelta(microseconds=1) for start in starts[1:]]
    return list(zip(starts, [*ends, now], strict=True))


def _if_overdue(due_times: list[datetime | None]) -> str | None:
    first = min(filter(None, due_times), default=None)
    return moment(first) if first and first <= clock.now() - OVERDUE else None


def _undispatched_since(inbox: Inbox) -> tuple[datetime | None, datetime | None]:
    """Since when any new event is overdue, and when the oldest came.

    An old due time shows a stopped sweeper. An event for which it has sent a reminder shows a stopped processor.
    """
    new = list(islice(inbox.due_index.list(DueCategory.EVENTS, page=NEW_EVENTS_SAMPLED), NEW_EVENTS_SAMPLED))
    firsts = [*new[:1], *islice(inbox.due_index.list(DueCategory.UNLOADED, page=1), 1)]
    times = [datetime.fromisoformat(each.due) for each in firsts]
    overdue = min(times + [each.since for each in new if each.notices and each.since], default=None)
    return overdue, min((each.since for each in new if each.since), default=None)


def _unattended_since(survey: Survey, waits: Waits, name: str) -> datetime | None:
    """From when the consumer has had work that could run, unless a processor is working through it."""
    state, schedule = waits.state(name), waits.schedule(name)
    if schedule.is_attended(clock.now()):
        return None
    times = []
    for head in survey.heads:
        if head.consumer == name and (due := runnable_at(head.kind, head.due, state)):
            awaits_probe = state.breaker_open and head.kind is not WorkKind.COMMAND
            limits = (
                schedule.next_probe_at if awaits_probe else None,
                waits.next_call_at(name) if head.kind is not WorkKind.COMMAND else None,
                waits.batch_due_at(name) if head.kind in UNTRIED else None,
            )
            times.append(max([due, *filter(None, limits)]))
    return min(times, default=None)


def _last_delivery(inbox: Inbox) -> Arrival | None:
    """It is nearly always among the newest few, so those are read alone first."""
    newest = partial(inbox.history.received, newest_first=True)
    arrivals = chain(islice(newest(page=50), 50), islice(newest(page=5000), ARRIVALS_SEARCHED))
    return next(
        (each for each in arrivals if each.source is Source.DELIVERY and each.type != "inbox.probe"), None
    )


def _endpoint(inbox: Inbox, flags: str) -> View:
    connection, progress = inbox.setup.connection.read(), inbox.setup.progress.read()
    last = _last_delivery(inbox)
    endpoint = None
    if connection and connection.live:
        seen = connection.seen.status if connection.seen else None
        endpoint = {
            "id": connection.endpoint_id,
            "url": connection.url,
            "status": seen,
            "trouble": connection.trouble,
        }
    ledger = wiring.ledger(inbox)
    gap = progress.gap if progress and progress.gap and ledger.lost_spans([progress.gap.as_loss]) else None
    return {
        "endpoint": endpoint,
        "last_delivery": {"at": moment(last.received_at), "type": last.type} if last else None,
        "recovery": {
            "on": bool(connection and connection.live and connection.admin_key_in_aws),
            "checkpoint": moment(progress.checkpoint) if progress else None,
            "problem": progress.problem if progress else None,
            "gap": {"from": moment(gap.start), "to": moment(gap.end)} if gap else None,
            "blind_spans": blind_spans.views(inbox, progress, flags) if progress else [],
            "acceptances": [
                blind_spans.acceptance_view(each)
                for each in ledger.acceptances
                if each.at > clock.now() - ACCEPTANCES_SHOWN
            ],
        },
    }


def _ends_at(waits: Waits, spec: Spec, lanes: list[Work], unlisted_lanes: int) -> datetime:
    """At the earliest: if no more comes, nothing fails, and only the consumer's rate and batch hold it back."""
    calls = ceil((items_in(spec, lanes) + max(unlisted_lanes, 0)) / (spec.batch_size or 1))
    first = max(filter(None, [clock.now(), waits.next_call_at(spec.name), waits.filling_until(spec.name)]))
    return first + timedelta(seconds=(calls - 1) * (spec.interval or 0))


def _events_by_lane(survey: Survey, lanes: list[Lane]) -> dict[str, int]:
    return dict(overlapped(lambda lane: (lane.partition, events_in(survey.inbox, lane)), lanes, width=25))


def _consumer(
    survey: Survey,
    waits: Waits,
    name: str,
    undispatched: datetime | None,
    oldest_new: datetime | None,
    paces: Callable[[], Paces],
) -> View:
    lanes = begin(lambda: list(islice(own_lanes(survey, name), COUNTED_LANES)))
    by_state = begin(lambda: survey.count_states(name, waits))
    by_lane = begin(lambda: _events_by_lane(survey, lanes()))
    job_lanes, listed = begin(lambda: survey.count(name, WorkKind.BULK)), survey.listed(name)
    due_times = [_unattended_since(survey, waits, name)] if waits.is_loaded(name) else []
    states, counted = by_state(), by_lane()
    uncounted = max(states.total() - COUNTED_LANES, 0)
    further_events = sum(max(each.events - 1, 0) for each in listed if each.partition not in counted)
    spec, obstacle = waits.spec(name), waits.obstacle(name)
    unparked = [
        replace(each, events=counted.get(each.partition, each.events))
        for each in listed
        if each.kind is not WorkKind.PARKED
    ]
    limit = waits.own_limit(name) if any(each.kind in (*UNTRIED, WorkKind.TIMER) for each in listed) else None
    ends_at = (
        _ends_at(waits, spec, unparked, states.total() - len(listed))
        if spec and limit and not obstacle
        else None
    )
    state, since = waits.consumer_state(name), waits.deployment.since.get(name)
    now, pace = clock.now(), paces().of(name)
    is_queued = oldest_new is not None and oldest_new <= now - BEHIND_AFTER
    is_late = any(is_running_late(lane, now) for lane in lanes())
    is_behind = not obstacle and (is_queued or is_late or is_behind_on(unparked, spec, now))
    is_calling = any(lane.call(now) for lane in lanes())
    return {
        "events_a_minute": round(pace.events_a_minute, 1),
        "sampled": paces().is_sampled,
        "waited": pace.waited and asdict(pace.waited),
        "ran": pace.ran and asdict(pace.ran),
        "limited_by": pace.limit(spec, len(unparked), is_calling=is_calling) if spec and is_behind else None,
        "state": state,
        "exact": not uncounted,
        "waiting": sum(counted.values()) + uncounted + further_events,
        "retrying": states["retrying"],
        "parked": states["parked"],
        "planned": timers.planned(survey, name),
        "why": obstacle
        or (limit and f"the consumer is {limit}")
        or next(filter(None, map(waits.stranded, lanes())), None),
        "rate": rate(spec.interval) if spec and spec.interval else None,
        "concurrency": spec.most_calls if spec else None,
        "batch": {"size": spec.batch_size, "wait": spec.batch_wait} if spec and spec.batch_size else None,
        "ends_at": moment(ends_at) if ends_at else None,
        "job_lanes": job_lanes(),
        "receives_since": moment(since) if since else None,
        "overdue_since": _if_overdue([*due_times, undispatched if state == "running" else None]),
    }
