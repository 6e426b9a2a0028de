"""Comparing the feed with the inbox for a span, and reading the receipts of days that the feed has forgotten."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from itertools import pairwise

from pydantic import TypeAdapter

from sursa_inbox import clock, wiring
from sursa_inbox.errors import InboxError
from sursa_inbox.model.comparison import DAY, Comparison, Span, day_of, days_between, midnight
from sursa_inbox.model.envelope import CLOCK_TOLERANCE
from sursa_inbox.model.findings import FINDINGS, Finding, Outcome
from sursa_inbox.model.receipt import RECEIPTS_KEPT, Receipt
from sursa_inbox.model.window import FEED_KEEPS
from sursa_inbox.recovery.audit import AuditReport, AuditRequest
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count, moment

INSTANT = timedelta(microseconds=1)
SHORTEST_SLICE, LONGEST_SLICE = 5, 120  # seconds


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    span: Span
    live: Span | None  # the part that is compared with the feed now
    receipts: list[Receipt]  # for the days before it
    unvouched: list[tuple[date, date]]  # runs of days with neither, first and last
    receipts_only: bool = False  # a viewer cannot have the feed read


@dataclass
class Summary:
    counts: Counter[Outcome] = field(default_factory=Counter)
    failing: int = 0
    unlisted: int = 0  # findings that a receipt counts, and had no room to name


def calendar(stack: Stack, first: date, last: date) -> dict[date, Receipt | None]:
    """Each of those days on which a receipt may still be kept, with its receipt."""
    today = day_of(clock.now())
    days = days_between(max(first, today - RECEIPTS_KEPT), min(last, today))
    found = stack.inbox.receipts.of(days)
    return {day: found.get(day) for day in days}


def plan(stack: Stack, since: datetime | None = None, until: datetime | None = None) -> Plan:
    """By default, all that the feed has; or with `until` alone, the 30 days before it."""
    stack.check_version()
    now = clock.now()
    end = min(until or now + INSTANT, now + INSTANT)
    span = Span(since or end - FEED_KEEPS, end)
    if span.start >= span.end:
        raise InboxError(
            f"The span starts at {moment(span.start)}, which is not before its end, {moment(end)}."
        )
    receipts_only = not stack.access.own_admin_key and stack.is_viewer
    reach = span.end + DAY if receipts_only else now - FEED_KEEPS
    if span.start >= reach - timedelta(minutes=1):  # so that `--since 30d` is within it
        return Plan(stack, span, span, [], [])
    first, last = day_of(span.start), day_of(min(span.end, reach) - INSTANT)
    receipts = [receipt for receipt in calendar(stack, first, last).values() if receipt]
    start = max(reach, midnight(receipts[-1].day) + DAY) if receipts else reach
    live = Span(start, span.end) if start < span.end else None
    edges = [first.toordinal() - 1, *(receipt.day.toordinal() for receipt in receipts), last.toordinal() + 1]
    unvouched = [
        (date.fromordinal(before + 1), date.fromordinal(after - 1))
        for before, after in pairwise(edges)
        if after - before > 1
    ]
    return Plan(stack, span, live, receipts, unvouched, receipts_only)


def apply(plan: Plan, found: Callable[[Finding], None], report: Callable[[str], None]) -> Summary:
    """Findings are handed over as they come, so that none is held in memory."""
    summary = Summary()
    for receipt in plan.receipts:
        summary.counts.update({outcome: receipt.total(outcome) for outcome in Outcome})
        summary.failing += receipt.failing
        summary.unlisted += receipt.total(*FINDINGS) - len(receipt.findings)
        for finding in receipt.findings:
            found(finding)
    for reply in _slices(plan.stack, plan.live) if plan.live else ():
        summary.counts.update(reply.counts)
        for finding in reply.findings:
            summary.failing += finding.fails
            found(finding)
        report(f"Comparing: {count(summary.counts.total(), 'event')}")
    return summary


def _slices(stack: Stack, span: Span) -> Iterator[AuditReport]:
    # An event of the span may have been received at any time since.
    arrivals = Span(span.start - CLOCK_TOLERANCE, clock.now() + INSTANT)
    request = AuditRequest(Comparison((span,), (arrivals,)), SHORTEST_SLICE)
    while request.comparison.stage != "done":
        yield (reply := _run_slice(stack, request))
        # Each slice may read the list of deliveries anew, so a long audit takes longer ones.
        request = replace(
            request, comparison=reply.comparison, seconds=min(request.seconds * 2, LONGEST_SLICE)
        )


def _run_slice(stack: Stack, request: AuditRequest) -> AuditReport:
    if stack.access.own_admin_key:
        return wiring.auditor(stack.inbox, stack.access).audit(request)
    payload = {"audit": TypeAdapter(AuditRequest).dump_python(request, mode="json")}
    return TypeAdapter(AuditReport).validate_python(stack.invoke("Reconciler", payload))
