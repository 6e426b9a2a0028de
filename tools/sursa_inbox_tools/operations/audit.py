"""Comparing the feed with the inbox for a span, and reading the receipts of days that the feed has forgotten."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from itertools import pairwise

from sursa_inbox import clock, wiring
from sursa_inbox.errors import InboxError
from sursa_inbox.model.events.envelope import CLOCK_TOLERANCE
from sursa_inbox.model.recovery.comparison import DAY, Comparison, Span, day_of, days_between, midnight
from sursa_inbox.model.recovery.coverage import BlindSpan
from sursa_inbox.model.recovery.findings import FINDINGS, Finding, Outcome
from sursa_inbox.model.recovery.loss import Acceptance, not_accepted
from sursa_inbox.model.recovery.receipt import RECEIPTS_KEPT, Receipt
from sursa_inbox.model.recovery.window import FEED_KEEPS
from sursa_inbox.recovery.audit import AuditReport, AuditRequest
from sursa_inbox.recovery.ledger import INSTANT, Ledger
from sursa_inbox_tools.operations import mirrors
from sursa_inbox_tools.operations import receipts as daily
from sursa_inbox_tools.operations.views import View
from sursa_inbox_tools.payloads import from_payload, to_payload
from sursa_inbox_tools.stack_lookup import Stack
from sursa_inbox_tools.wording import count, moment

SHORTEST_SLICE, LONGEST_SLICE = 5, 120  # seconds


@dataclass(frozen=True)
class Plan:
    stack: Stack = field(repr=False)
    span: Span
    live: Span | None  # the part that is compared with the feed now
    receipts: list[Receipt]  # for the days before it
    unvouched: list[tuple[date, date]]  # runs of days with neither, first and last
    receipts_only: bool = False  # a viewer cannot have the feed read
    older_losses: bool = False  # with no span given, a loss counts however old it is


@dataclass
class Summary:
    counts: Counter[Outcome] = field(default_factory=Counter)
    failing: int = 0
    unlisted: int = 0  # findings that a receipt counts, and had no room to name
    missing_receipts: list[date] = field(default_factory=list)  # owed, and not accepted
    lost_spans: list[BlindSpan] = field(default_factory=list)  # their events cannot be named
    acceptances: list[Acceptance] = field(default_factory=list)
    mirrors: list[View] = field(default_factory=list)
    vouches: bool = True  # for some of the span at least, or all of it is accepted

    @property
    def fails(self) -> bool:
        overdue = any(each["overdue"] for each in self.mirrors)
        return bool(overdue or self.failing or self.missing_receipts or self.lost_spans or not self.vouches)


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
        return Plan(stack, span, span, [], [], older_losses=not (since or until))
    first, last = day_of(span.start), day_of(min(span.end, reach) - INSTANT)
    receipts = [receipt for receipt in daily.stored(stack.inbox, first, last).values() if receipt]
    start = max(reach, midnight(receipts[-1].day) + DAY) if receipts else reach
    live = Span(start, span.end) if start < span.end else None
    edges = [first.toordinal() - 1, *(receipt.day.toordinal() for receipt in receipts), last.toordinal() + 1]
    unvouched = [
        (date.fromordinal(before + 1), date.fromordinal(after - 1))
        for before, after in pairwise(edges)
        if after - before > 1
    ]
    return Plan(stack, span, live, receipts, unvouched, receipts_only, not (since or until))


def apply(plan: Plan, found: Callable[[Finding], None], report: Callable[[str], None]) -> Summary:
    """Findings are handed over as they come, so that none is held in memory."""
    summary, ledger = Summary(mirrors=mirrors.read(plan.stack)), wiring.ledger(plan.stack.inbox)
    for stored in plan.receipts:
        receipt = daily.without_noted(ledger, stored)
        summary.counts.update({outcome: stored.total(outcome) for outcome in Outcome})
        summary.failing += receipt.failing
        unlisted_noted = stored.noted - sum(each.noted and each.fails for each in stored.findings)
        summary.unlisted += stored.total(*FINDINGS) - len(stored.findings) - unlisted_noted
        for finding in receipt.findings:
            found(finding)
    leaving = set()  # the feed may forget these while it is read
    for reply in _slices(plan.stack, plan.live) if plan.live else ():
        summary.counts.update(reply.counts)
        for finding in reply.findings:
            summary.failing += finding.fails
            if finding.noted and finding.created_at < clock.now() - FEED_KEEPS + DAY:
                leaving.add(finding.id)
            found(finding)
        report(f"Comparing: {count(summary.counts.total(), 'event')}")
    forgotten = clock.now() - FEED_KEEPS + timedelta(minutes=1)
    end = min(max(plan.live.start, forgotten), plan.span.end) if plan.live else plan.span.end
    counted = {receipt.day for receipt in plan.receipts}
    for finding in daily.noted_findings(ledger, None if plan.older_losses else plan.span.start, end):
        if finding.id not in leaving and (finding.fails or plan.span.holds(finding.created_at)):
            summary.failing += finding.fails
            summary.counts[finding.kind] += day_of(finding.created_at) not in counted
            found(finding)
    _add_spans(summary, plan, ledger)
    return summary


def _add_spans(summary: Summary, plan: Plan, ledger: Ledger) -> None:
    """What fails, or was accepted, as a stretch of time."""
    inbox, span, now = plan.stack.inbox, plan.span, clock.now()
    oldest = day_of(now) - RECEIPTS_KEPT
    days = [day for first, last in plan.unvouched for day in days_between(max(first, oldest), last)]
    summary.missing_receipts = daily.owed(
        inbox, ledger, days, Span(span.start, plan.live.start if plan.live else span.end)
    )
    summary.acceptances = [each for each in ledger.acceptances if each.span.meets(span)]
    summary.vouches = bool(plan.live or plan.receipts) or not not_accepted(span, ledger.acceptances)
    if progress := inbox.setup.progress.read():
        progress = progress.with_gap(progress.missed(now))
        summary.lost_spans = [
            each
            for each in ledger.lost_spans(progress.unnamed_losses)
            if plan.older_losses or span.meets(Span(each.start, each.end or now))
        ]


def _slices(stack: Stack, span: Span) -> Iterator[AuditReport]:
    # An event of the span may have been received at any time since.
    arrivals = Span(span.start - CLOCK_TOLERANCE, clock.now() + INSTANT)
    request = AuditRequest(Comparison((span,), (arrivals,), "changes"), SHORTEST_SLICE)
    while request.comparison.stage != "done":
        yield (reply := _run_slice(stack, request))
        # Each slice may read the list of deliveries anew, so a long audit takes longer ones.
        request = replace(
            request, comparison=reply.comparison, seconds=min(request.seconds * 2, LONGEST_SLICE)
        )


def _run_slice(stack: Stack, request: AuditRequest) -> AuditReport:
    if stack.access.own_admin_key:
        return wiring.auditor(stack.inbox, stack.access).audit(request)
    payload = {"audit": to_payload(request)}
    return from_payload(AuditReport, stack.invoke("Reconciler", payload))
