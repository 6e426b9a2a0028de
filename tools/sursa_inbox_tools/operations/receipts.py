"""Receipts as they stand now: an event that was lost then may have come since, or its loss been accepted."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from itertools import chain

from sursa_inbox import clock, wiring
from sursa_inbox.inbox import Inbox
from sursa_inbox.model.events.stored_event import State, event_sort
from sursa_inbox.model.recovery.comparison import Span, day_of, days_between
from sursa_inbox.model.recovery.findings import FAILING, OUTCOMES, Finding, Outcome
from sursa_inbox.model.recovery.loss import not_accepted
from sursa_inbox.model.recovery.receipt import MOST_FINDINGS, RECEIPTS_KEPT, Receipt
from sursa_inbox.model.recovery.verdict import Standing
from sursa_inbox.recovery.ledger import INSTANT, Ledger
from sursa_inbox_tools.overlap import overlapped

RECENT = timedelta(days=62)
LOSSES = (Outcome.WITHHELD, Outcome.MISSING)
NO_LOSSES = (Outcome.UNFINISHED, Outcome.NOT_IN_FEED, Outcome.DIFFERS)


def stored(inbox: Inbox, first: date, last: date) -> dict[date, Receipt | None]:
    """Each of those days on which a receipt may still be kept, with its receipt."""
    today = day_of(clock.now())
    days = days_between(max(first, today - RECEIPTS_KEPT), min(last, today))
    found = inbox.receipts.of(days)
    return {day: found.get(day) for day in days}


def calendar(inbox: Inbox, first: date, last: date) -> dict[date, Receipt | None]:
    """Like `stored`, but each receipt has the possible losses as they stand now, not as they did then."""
    return _as_they_stand(inbox, stored(inbox, first, last), first, last)


def _as_they_stand(
    inbox: Inbox, days: dict[date, Receipt | None], first: date, last: date
) -> dict[date, Receipt | None]:
    ledger = wiring.ledger(inbox)
    days = {day: receipt and without_noted(ledger, receipt) for day, receipt in days.items()}
    for finding in noted_findings(ledger, Span.of_day(first).start, Span.of_day(last).end):
        if receipt := days.get(day_of(finding.created_at)):
            findings = sorted((*receipt.findings, finding), key=lambda each: not each.fails)[:MOST_FINDINGS]
            days[receipt.day] = replace(
                receipt, findings=tuple(findings), failing=receipt.failing + finding.fails
            )
    return days


def failing_days(inbox: Inbox) -> list[date]:
    """Those of the last two months whose receipts fail, and have not been repaired since."""
    today = day_of(clock.now())
    days = stored(inbox, today - RECENT, today)
    if not any(receipt and receipt.failing for receipt in days.values()):
        return []
    found = _as_they_stand(inbox, days, today - RECENT, today)
    failing = [receipt for receipt in found.values() if receipt and receipt.failing]
    return [
        each.day
        for each, done in zip(failing, overlapped(partial(is_repaired, inbox), failing), strict=True)
        if not done
    ]


def is_repaired(inbox: Inbox, receipt: Receipt) -> bool:
    """Whether all that it fails on was unfinished, and has finished since. The next daily pass rewrites it."""
    failing = [each for each in receipt.findings if each.fails]
    if not failing or len(failing) < receipt.failing:
        return False
    return all(overlapped(partial(has_finished, inbox), failing, gradually=True))


def has_finished(inbox: Inbox, finding: Finding) -> bool:
    rows = inbox.history.with_id(finding.id) if finding.kind is Outcome.UNFINISHED else []
    return bool(rows) and rows[0].state is State.CLOSED


def noted_findings(ledger: Ledger, start: datetime | None, end: datetime) -> Iterator[Finding]:
    last = end - INSTANT
    for loss, standing in chain(ledger.judged(start, last), ledger.judged(start, last, accepted=True)):
        if standing is not Standing.HANDED_OVER:
            yield Finding(
                OUTCOMES[standing], loss.id, loss.type, loss.created_at, standing in FAILING, noted=True
            )


def without_noted(ledger: Ledger, receipt: Receipt) -> Receipt:
    """The receipt without the findings that `noted_findings` reports, and with its other losses judged again."""
    noted = ledger.noted(each.created_at for each in receipt.findings if each.kind in LOSSES)
    findings, failing = [], receipt.failing - receipt.noted
    for finding in receipt.findings:
        if finding.noted:
            continue
        if finding.kind in LOSSES and finding.id in noted:
            failing -= finding.fails
        elif finding.kind in LOSSES and finding.fails:
            rows = (row for row in ledger.history.with_id(finding.id) if row.sort == event_sort(finding.id))
            standing = ledger.of_noted(finding.id, finding.created_at, next(rows, None))
            failing -= standing not in FAILING
            if standing is Standing.ACCEPTED:
                findings.append(replace(finding, kind=Outcome.ACCEPTED, fails=False))
            elif standing in FAILING:
                findings.append(finding)
        else:
            findings.append(finding)
    if failing and not not_accepted(Span.of_day(receipt.day), ledger.acceptances):
        failing = receipt.total(*NO_LOSSES)  # the losses that it had no room to name are accepted too
    return replace(receipt, findings=tuple(findings), failing=failing, noted=0)


def owed(inbox: Inbox, ledger: Ledger, days: list[date], span: Span) -> list[date]:
    """Of days without a receipt, those on which the daily pass could run, unless their part of `span` is accepted."""
    connection, progress = inbox.setup.connection.read(), inbox.setup.progress.read()
    if not (connection and progress):
        return []

    def is_open(day: Span) -> bool:
        return bool(
            not_accepted(Span(max(day.start, span.start), min(day.end, span.end)), ledger.acceptances)
        )

    return [
        day
        for day in days
        if progress.owes_receipt(day, connection, clock.now()) and is_open(Span.of_day(day))
    ]
